// Without a null validator, Swagger UI would show a badge from its makers' site.
SwaggerUIBundle({ url: "/openapi.json", dom_id: "#docs", validatorUrl: null, tryItOutEnabled: true });
