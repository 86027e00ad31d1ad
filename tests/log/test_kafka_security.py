import base64
import json
import logging
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiokafka import AIOKafkaProducer

from streamrank.log import open_log, opened
from streamrank.log.kafka import Address, layout
from streamrank.log.port import LogError, Topic
from streamrank.processor.hosting import processing
from tests.support.broker import Broker
from tests.support.topics import read_all, until

PASSWORD = "hunter2-in-tests"
LOGIN = {"USERNAME": "judge", "PASSWORD": PASSWORD}


def variables(settings):
    return {f"STREAMRANK_KAFKA_{name}": str(value) for name, value in settings.items()}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A folder with a certificate and a key for the broker and for a client, and the CA that signed them."""
    if not shutil.which("openssl"):
        pytest.skip("install openssl")
    folder = tmp_path_factory.mktemp("keys")

    def certify(name, *options):
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
        subprocess.run(["openssl", *request.split(), *options], cwd=folder, check=True, capture_output=True)

    certify("ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certify("broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certify("client", *signed)
    (folder / "broker.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.crt").read_text()
    )
    return folder


@pytest.fixture(scope="module")
def urls(kafka_jars, keys):
    """The URL of each listener of one broker, by protocol."""
    settings = {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.crt",
        "listener.name.ssl.ssl.client.auth": "required",
    }
    plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_judge="{PASSWORD}";'
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    # Kafka's own validator, for tokens without a signature. It checks their lifetime.
    bearer = (
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
        ' unsecuredLoginStringClaim_sub="broker" unsecuredValidatorAllowableClockSkewMs="0";'
    )
    modules = {"plain": plain, "scram-sha-256": scram, "scram-sha-512": scram, "oauthbearer": bearer}
    for listener in ("sasl_ssl", "sasl_plaintext"):
        for mechanism, module in modules.items():
            settings[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = module
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=judge,password={PASSWORD}]" for bits in (256, 512)]
    with Broker(settings, users, protocols=("SSL", "SASL_SSL", "SASL_PLAINTEXT")) as broker:
        yield {protocol: f"kafka://127.0.0.1:{port}" for protocol, port in broker.ports.items()}


@pytest.fixture
def configure(monkeypatch, caplog):
    """Sets the variables, and afterwards checks that the password reached no log at any level."""
    monkeypatch.setattr(layout, "_OPEN_PATIENCE_S", 0)
    caplog.set_level(logging.DEBUG)

    def configure(**settings):
        for name, value in variables(settings).items():
            monkeypatch.setenv(name, value)

    yield configure
    assert not [record for record in caplog.get_records("call") if PASSWORD in record.getMessage()]


def token(seconds):
    claims = [{"alg": "none"}, {"sub": "judge", "iat": time.time() - 60, "exp": time.time() + seconds}]
    return "".join(
        base64.urlsafe_b64encode(json.dumps(each).encode()).decode().rstrip("=") + "." for each in claims
    )


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        known = (
            self.headers["Authorization"]
            == "Basic " + base64.b64encode(f"judge:{PASSWORD}".encode()).decode()
        )
        granted = known and form == b"grant_type=client_credentials&scope=kafka"
        self.server.grants += granted
        self.send_response(200 if granted else 401)
        self.end_headers()
        grant = {"access_token": token(self.server.lifetime), "expires_in": self.server.lifetime}
        self.wfile.write(json.dumps(grant if granted else {"error": "invalid_client"}).encode())


@pytest.fixture
def issuer(keys, configure):
    """An identity provider, and the variables that lead to it."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keys / "broker.pem")
    with HTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.grants, server.lifetime = 0, 3600
        url = f"https://127.0.0.1:{server.server_port}/token"
        configure(**LOGIN, TOKEN_URL=url, TOKEN_SCOPE="kafka", CA_FILE=keys / "ca.crt")
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


async def round_trip(url):
    async with opened(url, create=True) as log:
        last = await log.append(Topic.EVENTS, 0, [(None, b"ours")])
        address = log.address
        async with AIOKafkaProducer(bootstrap_servers=address.brokers, **address.security()) as producer:
            await producer.send_and_wait(address.topic("events"), b"theirs")
        assert await read_all(log, Topic.EVENTS, 0, last, last + 2) == [
            (last, b"ours"),
            (last + 1, b"theirs"),
        ]
        assert PASSWORD not in f"{address} {address!r} {log!r}"


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "scram-sha-512"])
async def test_sasl_uses_tls_by_default(urls, keys, configure, mechanism):
    configure(**LOGIN, MECHANISM=mechanism, CA_FILE=keys / "ca.crt")
    await round_trip(urls["SASL_SSL"])


async def test_sasl_without_tls_only_when_asked(urls, configure, tmp_path):
    (tmp_path / "password").write_bytes(PASSWORD.encode() + b"\r\n")
    configure(USERNAME="judge", PASSWORD_FILE=tmp_path / "password")
    with pytest.raises(LogError, match="with protocol SASL_SSL"):
        await open_log(urls["SASL_PLAINTEXT"])
    configure(PROTOCOL="SASL_PLAINTEXT")
    await round_trip(urls["SASL_PLAINTEXT"])


async def test_a_token_is_fetched_once_for_all_connections(urls, issuer, configure):
    configure(TOKEN_EXTENSIONS="logicalCluster=lkc-1, identityPoolId=pool-2")
    await round_trip(urls["SASL_SSL"])
    assert issuer.grants == 1
    configure(PASSWORD=f"{PASSWORD}?")
    with pytest.raises(LogError, match=r"gave no token to client 'judge' \(HTTP 401"):
        await open_log(urls["SASL_SSL"])


async def test_a_worker_outlives_its_tokens(urls, issuer):
    """The broker closes each connection whose token has run out, those of Faust's consumer too."""
    issuer.lifetime = 3
    async with opened(f"{urls['SASL_SSL']}/tokens", create=True) as log, processing(log) as processor:
        await delivery(log, processor)
        grants = issuer.grants

        async def renewed_twice():
            return issuer.grants >= grants + 2

        await until(renewed_twice)
        await delivery(log, processor)


async def test_a_token_file_is_read_at_each_login_and_never_logged(urls, keys, configure, tmp_path, caplog):
    configure(TOKEN_FILE=tmp_path / "token", CA_FILE=keys / "ca.crt")
    (tmp_path / "token").write_text(token(-5))
    with pytest.raises(LogError, match="refused the OAUTHBEARER token"):
        await open_log(urls["SASL_SSL"])
    (tmp_path / "token").write_text((good := token(3600)) + "\r\n")
    await round_trip(urls["SASL_SSL"])
    assert good not in caplog.text


async def test_a_client_certificate(urls, keys, configure):
    configure(CA_FILE=keys / "ca.crt")
    with pytest.raises(LogError, match="no answer"):
        await open_log(urls["SSL"])
    configure(CERT_FILE=keys / "client.crt", KEY_FILE=keys / "client.key")
    await round_trip(urls["SSL"])


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
async def test_a_wrong_password_is_named_but_not_shown(urls, keys, configure, mechanism):
    configure(USERNAME="judge", PASSWORD=f"{PASSWORD}?", MECHANISM=mechanism, CA_FILE=keys / "ca.crt")
    with pytest.raises(LogError, match=f"refused the {mechanism} login of 'judge'") as refusal:
        await open_log(urls["SASL_SSL"])
    assert PASSWORD not in str(refusal.value)


async def test_a_broker_that_is_not_trusted_gets_no_password(urls, keys, configure):
    configure(**LOGIN)
    with pytest.raises(LogError, match="is not trusted"):
        await open_log(urls["SASL_SSL"])
    configure(CA_FILE=keys / "ca.crt")
    with pytest.raises(LogError, match="mismatch"):
        await open_log(urls["SASL_SSL"].replace("127.0.0.1", "localhost"))


@pytest.mark.parametrize("protocol", ["SASL_SSL", "SASL_PLAINTEXT"])
async def test_forgetting_the_variables_points_at_the_protocol(urls, configure, protocol):
    with pytest.raises(LogError, match="with protocol PLAINTEXT"):
        await open_log(urls[protocol])


@pytest.mark.parametrize(
    ("url", "brokers", "events"),
    [
        ("kafka://one:1", ["one:1"], "streamrank.events"),
        ("kafka://one/", ["one:9092"], "streamrank.events"),
        ("KAFKA://one:1, [::1]:2/my.votes/", ["one:1", "[::1]:2"], "my.votes.events"),
    ],
)
def test_urls(url, brokers, events):
    address = Address.parse(url, {})
    assert (address.brokers, address.topic(Topic.EVENTS), address.protocol) == (brokers, events, "PLAINTEXT")
    assert Address.parse(str(address), {}) == address


@pytest.mark.parametrize(
    ("url", "settings", "cause"),
    [
        ("kafka://", {}, "host:port"),
        ("kafka://one:99999", {}, "host:port"),
        ("kafka://one/a/b", {}, "prefix"),
        (f"kafka://judge:{PASSWORD}@one", {}, "no credentials"),
        ("kafka://one", LOGIN | {"PROTOCOL": "PLAINTEXT"}, "does not use it"),
        ("kafka://one", LOGIN | {"PROTOCOL": "SASL_PLAINTEXT", "CA_FILE": "ca.crt"}, "does not use it"),
        ("kafka://one", LOGIN | {"MECHANISM": "GSSAPI"}, "must be one of"),
        ("kafka://one", {"MECHANISM": "OAUTHBEARER"}, "needs one of"),
        ("kafka://one", LOGIN | {"TOKEN_URL": "http://one/token"}, "must start with https"),
        ("kafka://one", LOGIN | {"TOKEN_FILE": "token"}, "does not use it"),
        ("kafka://one", LOGIN | {"TOKEN_FILE": "token", "MECHANISM": "PLAIN"}, "does not use it"),
        ("kafka://one", {"TOKEN_FILE": "token", "TOKEN_EXTENSIONS": "pool"}, "name=value"),
        ("kafka://one", {"PROTOCOL": "TLS"}, "must be one of"),
        ("kafka://one", {"PASSWORD": PASSWORD}, "needs STREAMRANK_KAFKA_USERNAME"),
        ("kafka://one", {"USERNAME": "judge", "PASSWORD_FILE": PASSWORD}, "cannot read"),
        ("kafka://one", {"CA_FILE": "missing.crt"}, "cannot load STREAMRANK_KAFKA_CA_FILE"),
        ("kafka://one", {"CERT_FILE": __file__}, "cannot load STREAMRANK_KAFKA_CERT_FILE"),
    ],
)
def test_bad_addresses_name_the_cause_and_no_secret(url, settings, cause):
    with pytest.raises(LogError, match=cause) as refusal:
        Address.parse(url, variables(settings))
    assert PASSWORD not in str(refusal.value)


@pytest.mark.parametrize("protocol", ["SASL_SSL", "SSL"])
async def test_the_faust_consumer_connects_the_same_way(urls, keys, configure, protocol):
    certificate = {"CERT_FILE": keys / "client.crt", "KEY_FILE": keys / "client.key"}
    login = LOGIN | {"MECHANISM": "SCRAM-SHA-512"}
    configure(**(certificate if protocol == "SSL" else login), CA_FILE=keys / "ca.crt")
    async with opened(f"{urls[protocol]}/{protocol}", create=True) as log, processing(log) as processor:
        await delivery(log, processor)
        assert processor.ready


async def delivery(log, processor):
    """Returns once Faust's consumer has handed over one more batch."""
    before = processor.batches

    async def delivered():
        await log.append(Topic.EVENTS, 0, [(None, b"{}")])
        return processor.batches > before

    await until(delivered)
