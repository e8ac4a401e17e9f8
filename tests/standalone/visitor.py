"""A user of a running site, over real HTTP and without a browser."""

from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from bs4 import BeautifulSoup


class Visitor:
    def __init__(self, address, *handlers):
        self.url = address
        self._opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(), *handlers)
        self.open(address)

    def fetch(self, address):
        with self._opener.open(urljoin(self.url, address)) as answer:
            return answer.read()

    def open(self, address, fields=None):
        body = fields and urlencode(fields).encode()
        self._opener.addheaders = [("Referer", self.url)]
        with self._opener.open(urljoin(self.url, address), body) as answer:
            self.url, self.page = answer.url, BeautifulSoup(answer.read(), "html.parser")
        return self

    def press(self, label, **fields):
        buttons = self.page.select("main button, main input[type=submit]")
        button = next(b for b in buttons if label in (b.text or b.get("value", "")))
        form = self.page.find(id=button["form"]) if "form" in button.attrs else None
        form = form or button.find_parent("form")
        sent = [*form.select("input[type=hidden]"), button]
        values = {one["name"]: one.get("value", "") for one in sent if "name" in one.attrs}
        return self.open(form.get("action", ""), values | fields)

    def log_in(self, username, password):
        return self.press("Log in", username=username, password=password)

    def assets(self):
        """The sizes of the page's styles and scripts, by address."""
        links = self.page.select("link[rel=stylesheet], script[src]")
        return {url: len(self.fetch(url)) for url in (a.get("href") or a["src"] for a in links)}
