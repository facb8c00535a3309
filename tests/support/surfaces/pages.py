"""The console over plain HTTP: reads a page's forms, and sends them as a browser with no JavaScript would."""

import html
import re
from html.parser import HTMLParser

from starlette.testclient import TestClient

from orchestrator.cli.processes import serving
from orchestrator.engine.identity import api_keys

SIGNING_KEY = "a key that only the tests sign with"


class Form:
    def __init__(self, action):
        self.action, self.fields, self.names, self.buttons = action, {}, {}, {}

    def __getitem__(self, label):
        return self.fields.get(self.names[label])

    def filled(self, button, typed):
        """What pressing the button sends. `typed` goes by label or name, and None unticks."""
        fields = self.fields | self.buttons[button] | {self.names.get(key, key): text for key, text in typed.items()}
        return {name: re.sub(r"\r\n?|\n", "\r\n", text) for name, text in fields.items() if text is not None}


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.response, self.status, self.html = response, response.status_code, response.text
        self.forms, self.tags, self._labels, self._text = [], [], {}, ""
        self.feed(self.html)

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.html)).split())

    @property
    def code(self):
        """The refusal's, if the page shows one."""
        return next((attributes["data-code"] for _, attributes in self.tags if "data-code" in attributes), None)

    @property
    def buttons(self):
        return [button for form in self.forms for button in form.buttons if button]

    def form(self, button):
        return next(form for form in self.forms if button in form.buttons)

    def link(self, text):
        return html.unescape(re.search(f'href="([^"]*)"[^>]*>{text}<', self.html)[1])

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        self.tags.append((tag, attributes))
        if tag == "form":
            self.forms.append(Form(attributes["action"]))
        elif tag in ("label", "button", "textarea", "select"):
            self._open, self._text = attributes, ""
        if tag in ("input", "textarea", "select") and attributes.get("id") in self._labels and self.forms:
            self.forms[-1].names[self._labels[attributes["id"]]] = attributes["name"]
        if tag == "input" and "name" not in attributes:
            return
        if tag == "input" and attributes["type"] == "checkbox":
            self.forms[-1].fields[attributes["name"]] = "true" if "checked" in attributes else None
        elif tag == "input":
            self.forms[-1].fields[attributes["name"]] = re.sub("[\r\n]", "", attributes.get("value", ""))
        elif (
            tag == "option"
            and "name" in self._open
            and ("selected" in attributes or self._open["name"] not in self.forms[-1].fields)
        ):
            self.forms[-1].fields[self._open["name"]] = attributes["value"]

    def handle_data(self, data):
        self._text += data

    def handle_endtag(self, tag):
        words = " ".join(self._text.split())
        if tag == "label":
            label = re.sub(" (required|optional)$", "", words)
            if "for" in self._open:
                self._labels[self._open["for"]] = label
            else:
                self.forms[-1].names[label] = self.tags[-1][1].get("name")
        elif tag == "button" and self.forms:
            self.forms[-1].buttons[words] = {self._open["name"]: self._open["value"]} if "name" in self._open else {}
        elif tag == "textarea" and self.forms:
            self.forms[-1].fields[self._open["name"]] = self._text.removeprefix("\n")


class Visitor:
    """One browser. `client` is any HTTP client that keeps cookies and follows redirects."""

    def __init__(self, client):
        self.client = client

    def open(self, path="/dashboard", **options):
        return Page(self.client.get(path, **options))

    def press(self, page, button, typed=None, **options):
        form = page.form(button)
        return Page(self.client.post(form.action, data=form.filled(button, typed or {}), **options))

    def sign_in(self, token):
        return self.press(self.open("/dashboard/sign-in"), "Sign in with the key", {"API key": token})


class Site:
    """The application of a bench, in this process."""

    def __init__(self, bench, *, dev=False, url="http://127.0.0.1"):
        self.bench, self.url, self.app = bench, url, serving.application(bench.engine, dev=dev)

    def visitor(self, user=None, capabilities=None):
        """Signed in with a new key of that user's, if one is named."""
        visitor = Visitor(TestClient(self.app, base_url=self.url))
        if user:
            visitor.key = api_keys.create(self.bench.engine, self.bench.admin, user, capabilities)
            visitor.sign_in(visitor.key.token)
        return visitor
