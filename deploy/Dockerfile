# From the repository's root: docker build -f deploy/Dockerfile -t streamrank .
FROM python:3.13-slim AS build
COPY pyproject.toml README.md /source/
COPY streamrank /source/streamrank
# pip itself stays out of the environment that is shipped.
RUN python -m venv --without-pip /opt/streamrank \
    && pip --python /opt/streamrank/bin/python install --no-cache-dir /source

FROM python:3.13-slim
COPY --from=build /opt/streamrank /opt/streamrank
# /data holds the embedded log, when STREAMRANK_LOG names no other.
RUN install -d -o 10001 -g 10001 /data
WORKDIR /data
USER 10001:10001
# Any address but loopback needs tokens. Without them, new ones are printed at each start.
ENV PATH="/opt/streamrank/bin:$PATH" STREAMRANK_HOST=0.0.0.0
EXPOSE 8090
ENTRYPOINT ["streamrank"]
CMD ["run"]
