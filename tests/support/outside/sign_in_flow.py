"""Signs in to a console through the loopback OpenID provider, as a browser would."""

import html

from orchestrator.engine.identity import users
from orchestrator.engine.queries.runs import run_queries


class SignInFlow:
    def __init__(self, company, provider, **variables):
        self.company, self.provider = company, provider
        company.restart(**provider.register(company.engine.settings.public_url) | variables)

    def start(self, browser, next="/dashboard"):
        return browser.get("/dashboard/oidc/start", params={"next": next}).headers["location"]

    def authorize(self, url, subject):
        return self.provider.http.post(url, data={"sub": subject}).headers["location"]

    def sign_in(self, subject="s1", next="/dashboard", **claims):
        self.provider.account(subject, **claims)
        self.browser = self.company.client()
        return self.browser.get(self.authorize(self.start(self.browser, next), subject))

    def refused(self, response, status):
        """The page's text, once it is sure that nobody was let in."""
        assert response.status_code == status
        assert self.browser.get("/dashboard").status_code == 303
        return html.unescape(response.text)

    def roles(self):
        everybody = users.listed(self.company.engine, self.company.admin).items
        return {each.name: each.roles for each in everybody if each.name != "admin"}

    def audited(self):
        entries = run_queries.audit(self.company.engine, self.company.admin).items
        return [(each.kind, each.credential, each.data.get("roles")) for each in entries if each.actor == "system:oidc"]

    def change(self, name, **changes):
        users.change(self.company.engine, self.company.admin, name, changes)
