"""Driving the review page."""

import threading
from contextlib import closing, contextmanager

from playwright.sync_api import expect
from werkzeug.serving import make_server

from carotid_marl.study.review.desk import Desk
from carotid_marl.study.review.server import create_app
from tests.helpers import by_name


@contextmanager
def reviewing(page, results):
    with closing(Desk(results, None, "A. Reader")) as desk:
        server = make_server("127.0.0.1", 0, create_app(desk, "secret"), threaded=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            page.goto(f"http://127.0.0.1:{server.server_port}/secret/")
            (reviewer := Reviewer(page, desk)).settle()
            yield reviewer
        finally:
            server.shutdown()


class Reviewer:
    def __init__(self, page, desk):
        self.page, self.desk = page, desk

    def settle(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false", timeout=30_000)

    def open(self, name):
        self.page.locator("#scans button", has_text=name).click()
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def on_screen(self, x, y):
        code = "([x, y]) => { const p = new DOMPoint(x, y).matrixTransform(scene.getScreenCTM()); return [p.x, p.y]; }"
        return self.page.evaluate(code, [float(x), float(y)])

    def drag(self, start, end, holding=None, settle=True):
        self.page.mouse.move(*self.on_screen(*start))
        if holding:
            self.page.keyboard.down(holding)
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(*end), steps=3)
        self.page.mouse.up()
        if holding:
            self.page.keyboard.up(holding)
        self.page.wait_for_timeout(50)
        if settle:
            self.settle()

    def walls(self):
        key, frame = self.page.url.split("#")[1].split("/")
        return self.desk.frame(key, int(frame))["walls"]

    def row(self, name):
        self.settle()
        assert self.desk.publisher.catch_up(20)
        return by_name(self.desk.results.folder)[name]
