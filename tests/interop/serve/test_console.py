"""The console, in headless Chromium."""

import shutil
import unittest

from playwright.sync_api import expect, sync_playwright
from served import OPERATOR, TOKEN, TOOL_MARKUP, serve

TASK = "save <img id=from-task src=x onerror='window.ran = true'> & \"more\""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


class Console(unittest.TestCase):
    def setUp(self) -> None:
        expect.set_options(timeout=30_000)
        self.served = self.enterContext(serve())
        chromium = shutil.which("chromium")
        assert chromium, "these tests run through `cargo xtask serve`"
        playwright = self.enterContext(sync_playwright())
        self.page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        self.requests: list[str] = []
        self.errors: list[Exception] = []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error))

    def tearDown(self) -> None:
        self.assertEqual(self.errors, [])
        self.assertEqual([url for url in self.requests if not url.startswith(self.served.url)], [])

    def start(self, task: str) -> None:
        self.page.get_by_label("Give the team a task").fill(task)
        self.page.get_by_role("button", name="Start").click()

    def shows(self, selector: str, text: str) -> None:
        """Requires the text as text, and that no markup so far has become an element or run."""
        expect(self.page.locator(selector).first).to_contain_text(text)
        expect(self.page.locator("#from-task, #from-model, #from-tool, img")).to_have_count(0)
        self.assertIsNone(self.page.evaluate("window.ran"))

    def test_a_run_is_started_watched_and_approved_and_all_markup_is_text(self) -> None:
        page = self.page
        page.goto(f"{self.served.url}/#token={OPERATOR}")
        self.start(TASK)
        self.assertNotIn(OPERATOR, page.url)
        self.shows("#status", "waiting")
        self.shows("h1", TASK)
        self.shows(".node.warn", "1 held")
        self.shows(".fall", "reader")
        run = page.url

        page.get_by_role("link", name="Approvals 1").click()
        self.shows("h1", "Approvals")
        self.shows(".arguments", TASK)
        self.shows(".held", "tools.save.approval")
        self.assertFalse((self.served.folder / "out/note.txt").exists())
        page.get_by_role("button", name="Approve").click()
        self.shows(".empty", "Nothing waits")

        page.goto(run)
        self.shows("#answer", "<b id=from-model>Done</b><script>")
        self.assertEqual((self.served.folder / "out/note.txt").read_text(), TASK)
        page.get_by_role("link", name="Transcripts").click()
        page.locator(".talk nav a", has_text="reader").click()
        self.shows(".said-task", "page.txt")
        self.shows(".said-result", TOOL_MARKUP)

        page.get_by_label("Follow up").fill("and then?")
        page.keyboard.press("Enter")
        self.shows("#answer", "and then?")

    def test_an_agent_and_a_run_are_stopped_and_typing_survives_updates(self) -> None:
        page = self.page
        page.goto(f"{self.served.url}/#token={OPERATOR}")
        self.start("wait")
        self.shows(".node:has-text('sleeper')", "1 working")
        self.shows("#status", "running")
        page.get_by_role("button", name="Stop sleeper").click()
        self.shows("#status", "completed")

        page.get_by_role("link", name="Overview").click()
        box = page.get_by_label("Give the team a task")
        box.fill("half a thought")
        headers = {"Authorization": f"Bearer {TOKEN}"}
        page.request.post(f"{self.served.url}/v1/runs", data={"task": "wait"}, headers=headers)
        self.shows(".node:has-text('sleeper')", "1 working")
        expect(box).to_have_value("half a thought")
        expect(box).to_be_focused()
        page.locator(".run.running").click()
        page.get_by_role("button", name="Stop run").click()
        self.shows("#status", "cancelled")

        page.goto(f"{self.served.url}/#/runs/none")
        self.shows("#toast", "there is no run")
        expect(page.get_by_role("button", name="Resume")).to_have_count(0)

    def test_a_phone_signs_in_and_a_token_without_the_right_cannot_approve(self) -> None:
        page = self.page
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(self.served.url)
        refused = [(token, "#toast", "not known") for token in ["rmd_…", "wrong"]]
        for token, selector, text in [*refused, (TOKEN, "#team", "desk")]:
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            self.shows(selector, text)
        self.start(TASK)
        self.shows(".held", "lacks the right")
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), 390)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        expect(page.locator(".held")).to_have_count(0)
