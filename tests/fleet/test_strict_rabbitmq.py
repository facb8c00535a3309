"""A RabbitMQ with a short `consumer_timeout`, and with a TLS port whose certificate names only `localhost`."""

import ssl
import subprocess
from functools import partial

import pytest

from orchestrator.broker import probes
from orchestrator.broker.celery_broker import CeleryBroker, create_app
from orchestrator.errors import SetupError
from support import witness
from support.flows import put, sequence, tool
from support.servers.fleets import Fleet, RabbitMQ
from support.servers.processes import free_port
from support.waiting import wait_until


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("strict"), free_port()
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    config = f"""
        {{consumer_timeout, 1000}}, {{channel_tick_interval, 250}}, {{ssl_listeners, [{{"127.0.0.1", {port}}}]}},
        {{ssl_options, [{{certfile, "{certificate}"}}, {{keyfile, "{key}"}}]}}
    """
    with Fleet(directory, partial(RabbitMQ, config=config), env=witness.environment(directory)) as fleet:
        fleet.tls_url = f"amqps://guest:guest@localhost:{port}//?ssl_ca_certs={certificate}"
        yield fleet


def test_a_step_that_outlasts_the_consumer_timeout_ends_neither_itself_nor_its_worker(fleet, tmp_path):
    worker = fleet.worker("--concurrency", "1", env={"ORCHESTRATOR_BROKER_URL": fleet.tls_url})
    long = fleet.api.run(sequence(tool("long", "witness", {"until": str(tmp_path / "go")})), until="running")
    prefetched = fleet.api.run(sequence(put("a")), until="pending")
    wait_until(lambda: "delivery acknowledgement on channel" in worker.output(), worker.output)
    (tmp_path / "go").touch()
    for run in (long, prefetched):
        assert fleet.api.wait(run["id"], "success")["steps"][0]["attempts"] == 1
    fleet.api.run(sequence(put("later")), until="success")
    assert worker.stop() == 0


def test_amqps_refuses_a_certificate_for_another_host_or_from_an_unknown_issuer(fleet):
    def connect(url):
        with create_app(url).connection_for_write() as connection:
            return connection.connect().connected

    assert connect(fleet.tls_url)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        connect(fleet.tls_url.replace("localhost", "127.0.0.1"))
    with pytest.raises(ssl.SSLCertVerificationError, match=r"self.signed"):
        connect(fleet.tls_url.partition("?")[0])


def test_doctors_probe_notices_an_alarm(fleet, monkeypatch):
    """It comes last of this server's tests, since it leaves the alarm on."""
    broker = CeleryBroker(create_app(fleet.broker.url))
    assert probes.why_unwritable(broker) is None
    monkeypatch.setattr(probes, "_CONFIRM_SECONDS", 0.5)
    fleet.broker.control("set_vm_memory_high_watermark", "absolute", "1MB")
    assert "alarm" in wait_until(lambda: probes.why_unwritable(broker))


@pytest.mark.parametrize("option", ["ssl_cert_reqs=none", "ssl=1"])
def test_no_option_in_the_url_turns_the_check_off(option):
    with pytest.raises(SetupError, match="ssl_ca_certs"):
        create_app(f"amqps://localhost//?{option}")
