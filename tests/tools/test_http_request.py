import gzip
import logging

import pytest

from orchestrator_client import limits
from support.outside.services import Reply, closed_port


def test_a_request_carries_what_it_was_given(call, service):
    service.default = Reply(201, {"id": 1})
    params = {
        "url": service.url + "/orders/{order}?from={order}",
        "method": "post",
        "headers": {"X-Count": "{n}", "X-Name": "Zoë"},
        "query": {"tag": ["a b", True], "none": None},
        "json": {"n": "{n}"},
    }
    assert call("http_request", params, {"order": "a/b?c&d#e", "n": 7}) == {
        "response": {"status": 201, "body": {"id": 1}}
    }
    [request] = service.requests
    assert request.path == "/orders/a%2Fb%3Fc%26d%23e?from=a%2Fb%3Fc%26d%23e&tag=a+b&tag=true"
    assert (request.method, request.json()) == ("POST", {"n": 7})
    assert (request.headers["x-count"], request.headers["idempotency-key"]) == ("7", "key-1")


def test_the_author_may_choose_the_idempotency_key(call, service):
    call("http_request", {"url": service.url, "headers": {"idempotency-key": "mine"}})
    assert service.requests[0].headers["idempotency-key"] == "mine"


def test_the_state_cannot_choose_scheme_host_or_port(failure, service, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SECRET_BASE", service.url)
    host, port = service.url.removeprefix("http://").split(":")
    for url, value in [
        ("{x}", service.url),
        (f"{{x}}://{host}:{port}", "http"),
        (f"http://{{x}}:{port}/", host),
        (f"http://{host}:{{x}}/", port),
        (service.url + "{x}", "/orders"),
        ("{$secret.BASE}{x}", ""),
        (f"http:/{{x}}/{host}:{port}", ""),
    ]:
        error = failure("http_request", {"url": url}, {"x": value})
        assert error.permanent and "cannot choose" in error.message
    assert service.requests == []


@pytest.mark.parametrize(
    ("path", "value"), [("/a/{x}/b", ".."), ("/a/{x}", "."), ("/a/{x}{x}?q", "."), ("/a/.{x}", ".")]
)
def test_the_state_cannot_put_dot_segments_in_the_path(failure, service, path, value):
    assert failure("http_request", {"url": service.url + path}, {"x": value}).permanent
    assert service.requests == []


def test_a_secret_may_be_the_host_the_url_or_a_query_value(call, service, monkeypatch, caplog):
    monkeypatch.setenv("ORCHESTRATOR_SECRET_HOST", service.url.removeprefix("http://"))
    monkeypatch.setenv("ORCHESTRATOR_SECRET_URL", service.url.replace("//", "//me:pw@") + "/hook/T0KEN?a=1\n")
    monkeypatch.setenv("ORCHESTRATOR_SECRET_KEY", "k+y&=")
    with caplog.at_level(logging.DEBUG):
        call("http_request", {"url": "http://{$secret.HOST}/{x}?key={$secret.KEY}"}, {"x": "a.b"})
        call("http_request", {"url": "{$secret.URL}", "query": {"b": 2}})
    assert [each.path for each in service.requests] == ["/a.b?key=k%2By%26%3D", "/hook/T0KEN?a=1&b=2"]
    assert "T0KEN" not in caplog.text


@pytest.mark.parametrize("headers", [{"X-Note": "a\r\nX-Admin: yes"}, {"X-Note": "a\nb"}, {"X Note:": "a"}])
def test_a_header_value_cannot_add_another_header(failure, service, headers):
    assert failure("http_request", {"url": service.url, "headers": headers}).permanent
    assert service.requests == []


@pytest.mark.parametrize(
    ("status", "permanent"), [(400, True), (404, True), (408, False), (429, False), (500, False), (503, False)]
)
def test_only_temporary_errors_are_retried(failure, service, status, permanent):
    service.default = Reply(status, "the reason")
    error = failure("http_request", {"url": service.url})
    assert error.permanent is permanent and f"{status}: the reason" in error.message


def test_a_redirect_is_not_followed_nor_taken_for_success(failure, service):
    service.default = Reply(307, headers={"Location": "/elsewhere"})
    error = failure("http_request", {"url": service.url})
    assert error.permanent and "/elsewhere" in error.message
    assert len(service.requests) == 1


@pytest.mark.parametrize(
    ("content", "content_type", "body"),
    [
        (b"[1]", "application/problem+json; charset=utf-8", [1]),
        (b"\xef\xbb\xbf[1]", "application/json", [1]),
        (b"[1]", "text/plain", "[1]"),
        (b"[NaN]", "application/json", "[NaN]"),
        (b"", "application/json", ""),
        (b"caf\xe9", "text/plain; charset=latin-1", "café"),
        (b"\0\xff", "image/png", "\ufffd\ufffd"),
    ],
)
def test_a_body_is_json_where_it_can_be_and_else_text(call, service, content, content_type, body):
    service.default = Reply(200, content, {"Content-Type": content_type})
    assert call("http_request", {"url": service.url})["response"]["body"] == body


def test_an_answer_just_within_the_limit_is_whole(call, service):
    text = "x" * (limits.STATE_BYTES - 100)
    service.default = Reply(200, text.encode(), {"Content-Type": "text/plain"})
    assert call("http_request", {"url": service.url})["response"]["body"] == text


def test_an_answer_past_the_limit_fails_even_if_compressed(failure, service):
    service.default = Reply(200, gzip.compress(b" " * 2 * limits.STATE_BYTES), {"Content-Encoding": "gzip"})
    error = failure("http_request", {"url": service.url})
    assert error.permanent and "8 MiB" in error.message


def test_a_request_that_gets_no_answer_may_be_retried(failure, service):
    with service.hanging():
        error = failure("http_request", {"url": service.url}, timeout_seconds=0.2)
    assert not error.permanent and "timed out" in error.message
    with closed_port() as address:
        error = failure("http_request", {"url": f"http://{address}"})
    assert not error.permanent and "ConnectError" in error.message


@pytest.mark.parametrize("url", ["http://127.0.0.1:port/", "http://127.0.0.1:99999/", "http://:80/", "orders", 7])
def test_a_malformed_url_is_permanent(failure, url):
    error = failure("http_request", {"url": url})
    assert error.permanent and "url" in error.message


def test_no_cookie_passes_between_steps(call, service):
    service.default = Reply(headers={"Set-Cookie": "session=1"})
    call("http_request", {"url": service.url})
    call("http_request", {"url": service.url})
    assert "cookie" not in service.requests[1].headers
