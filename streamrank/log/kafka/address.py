"""Where a Kafka log is and how to connect to it: its URL, and the STREAMRANK_KAFKA_* variables."""

import logging
import os
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from aiokafka.protocol.admin import SaslAuthenticateRequest

from streamrank.log.kafka.tokens import ClientCredentials, Tokens
from streamrank.log.port import LogError

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")

_VARIABLE = "STREAMRANK_KAFKA_"
_TLS_SETTINGS = {"CA_FILE", "CERT_FILE", "KEY_FILE", "KEY_PASSWORD"}
_LOGIN_SETTINGS = {"USERNAME", "PASSWORD", "PASSWORD_FILE"}
_TOKEN_SETTINGS = {"TOKEN_FILE", "TOKEN_URL", "TOKEN_SCOPE", "TOKEN_EXTENSIONS"}
_SASL_SETTINGS = {"MECHANISM", *_LOGIN_SETTINGS, *_TOKEN_SETTINGS}
# RFC 7628's key and value.
_EXTENSION = re.compile(r"\s*([A-Za-z]+)=([ -~]+?)\s*")
_BROKER = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?")
# What Kafka allows in a topic's name, with room for the longest suffix.
_PREFIX = re.compile(r"[A-Za-z0-9._-]{1,237}")


def _holds_no_credentials(record: logging.LogRecord) -> bool:
    arguments = record.args if isinstance(record.args, tuple) else ()
    return all(
        getattr(argument, "API_KEY", None) != SaslAuthenticateRequest.API_KEY for argument in arguments
    )


# At level DEBUG aiokafka logs every request, the one that carries the password included.
logging.getLogger("aiokafka.conn").addFilter(_holds_no_credentials)


@dataclass(frozen=True)
class Address:
    endpoints: tuple[tuple[str, int], ...]
    prefix: str
    protocol: str = "PLAINTEXT"
    ssl_context: ssl.SSLContext | None = None
    # The SASL fields are None unless the protocol is SASL_SSL or SASL_PLAINTEXT.
    mechanism: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    # In place of the username and password, with OAUTHBEARER.
    tokens: Tokens | None = None

    @classmethod
    def parse(cls, url: str, environ: Mapping[str, str] = os.environ) -> Self:
        if "@" in url or "?" in url:
            raise LogError(
                f"a Kafka URL has no credentials or options: set {_VARIABLE}USERNAME and {_VARIABLE}PASSWORD"
            )
        brokers, _, prefix = url.partition("://")[2].partition("/")
        prefix = prefix.removesuffix("/") or "streamrank"
        if not _PREFIX.fullmatch(prefix):
            raise LogError("a topic prefix is up to 237 ASCII letters, digits, dots, underscores and hyphens")
        given = {
            name.removeprefix(_VARIABLE): value
            for name, value in environ.items()
            if name.startswith(_VARIABLE)
        }
        settings = {name: value for name, value in given.items() if value}
        protocol = _protocol(settings)
        return cls(
            tuple(map(_endpoint, brokers.split(","))),
            prefix,
            protocol,
            _ssl_context(settings) if protocol.endswith("SSL") else None,
            **(_sasl(settings, protocol) if protocol.startswith("SASL") else {}),
        )

    @property
    def brokers(self) -> list[str]:
        """Each as host:port."""
        return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.endpoints]

    def topic(self, name: str) -> str:
        """The full name of one of the log's topics."""
        return f"{self.prefix}.{name}"

    def security(self) -> dict[str, Any]:
        """Keyword arguments that any aiokafka client takes."""
        return {
            "security_protocol": self.protocol,
            "ssl_context": self.ssl_context,
            "sasl_mechanism": self.mechanism or "PLAIN",
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
            "sasl_oauth_token_provider": self.tokens,
        }

    def __str__(self) -> str:
        return f"kafka://{','.join(self.brokers)}/{self.prefix}"


def _endpoint(broker: str) -> tuple[str, int]:
    match = _BROKER.fullmatch(broker.strip())
    if match is None or not 0 < (port := int(match["port"] or 9092)) < 65536:
        raise LogError("a Kafka URL is kafka://host:port[,host:port][/prefix]")
    return match["ipv6"] or match["host"], port


def _protocol(settings: Mapping[str, str]) -> str:
    """Credentials imply TLS. A setting that the protocol would ignore is an error, not a downgrade."""
    tls, sasl = _TLS_SETTINGS.intersection(settings), _SASL_SETTINGS.intersection(settings)
    protocol = _one_of(settings, "PROTOCOL", PROTOCOLS, "SASL_SSL" if sasl else "SSL" if tls else "PLAINTEXT")
    for names, used in ((tls, protocol.endswith("SSL")), (sasl, protocol.startswith("SASL"))):
        if not used:
            _refuse_unused(names, f"protocol {protocol}")
    return protocol


def _refuse_unused(names: set[str], user: str) -> None:
    if names:
        raise LogError(f"{_VARIABLE}{min(names)} is set, but {user} does not use it")


def _one_of(settings: Mapping[str, str], name: str, choices: tuple[str, ...], default: str) -> str:
    choice = settings.get(name, default).upper()
    if choice not in choices:
        raise LogError(f"{_VARIABLE}{name} must be one of {', '.join(choices)}")
    return choice


def _sasl(settings: Mapping[str, str], protocol: str) -> dict[str, Any]:
    of_tokens = _TOKEN_SETTINGS.intersection(settings)
    mechanism = _one_of(settings, "MECHANISM", MECHANISMS, "OAUTHBEARER" if of_tokens else "PLAIN")
    if mechanism == "OAUTHBEARER":
        return {
            "mechanism": mechanism,
            "tokens": Tokens(_token_source(settings, protocol), _extensions(settings)),
        }
    _refuse_unused(of_tokens, f"mechanism {mechanism}")
    username, password = _login(settings)
    return {"mechanism": mechanism, "username": username, "password": password}


def _login(settings: Mapping[str, str]) -> tuple[str, str]:
    if "USERNAME" not in settings or ("PASSWORD" in settings) == ("PASSWORD_FILE" in settings):
        raise LogError(
            f"SASL needs {_VARIABLE}USERNAME, and one of {_VARIABLE}PASSWORD and {_VARIABLE}PASSWORD_FILE"
        )
    return settings["USERNAME"], settings.get("PASSWORD") or _secret(settings, "PASSWORD_FILE")


def _secret(settings: Mapping[str, str], name: str) -> str:
    try:
        return Path(settings[name]).read_text("utf-8-sig").rstrip("\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise LogError(f"cannot read {_VARIABLE}{name}: {cause}") from None


def _token_source(settings: Mapping[str, str], protocol: str) -> Callable[[], str]:
    if ("TOKEN_FILE" in settings) == ("TOKEN_URL" in settings):
        raise LogError(f"OAUTHBEARER needs one of {_VARIABLE}TOKEN_FILE and {_VARIABLE}TOKEN_URL")
    if "TOKEN_FILE" in settings:
        _refuse_unused({*_LOGIN_SETTINGS, "TOKEN_SCOPE"}.intersection(settings), "a token from a file")
        return partial(_secret, settings, "TOKEN_FILE")
    url = settings["TOKEN_URL"]
    if not url.lower().startswith("https://" if protocol == "SASL_SSL" else ("https://", "http://")):
        raise LogError(f"{_VARIABLE}TOKEN_URL must start with https://, since it is sent the client's secret")
    # The brokers' authority often signs the identity provider too, but need not.
    trust = _ssl_context(settings)
    trust.load_default_certs()
    return ClientCredentials(url, *_login(settings), settings.get("TOKEN_SCOPE"), trust)


def _extensions(settings: Mapping[str, str]) -> dict[str, str]:
    pairs = [_EXTENSION.fullmatch(pair) for pair in settings.get("TOKEN_EXTENSIONS", "").split(",") if pair]
    if not all(pairs):
        raise LogError(f"{_VARIABLE}TOKEN_EXTENSIONS is a list such as name=value,other=value")
    return {pair[1]: pair[2] for pair in pairs if pair}


def _ssl_context(settings: Mapping[str, str]) -> ssl.SSLContext:
    if "KEY_FILE" in settings and "CERT_FILE" not in settings:
        raise LogError(f"{_VARIABLE}KEY_FILE needs {_VARIABLE}CERT_FILE")
    try:
        context = ssl.create_default_context(cafile=settings.get("CA_FILE"))
    except OSError as error:
        raise LogError(f"cannot load {_VARIABLE}CA_FILE: {error.strerror}") from None
    if "CERT_FILE" in settings:
        try:
            # Without any password, OpenSSL would prompt for one.
            password = settings.get("KEY_PASSWORD", "")
            context.load_cert_chain(settings["CERT_FILE"], settings.get("KEY_FILE"), password)
        except OSError as error:
            raise LogError(f"cannot load {_VARIABLE}CERT_FILE and its key: {error.strerror}") from None
    return context
