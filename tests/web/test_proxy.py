"""The manual's reverse proxy, in a real nginx."""

import re
import subprocess
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from handful.web.api import create_api
from handful.web.listening import Access
from tests.web.driving import PATIENCE, png
from tests.web.programs import free_port, required, started

MANUAL = (Path(__file__).parents[2] / "docs" / "deploy.md").read_text("utf-8")
[ADVISED] = re.findall(r"^```nginx\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
PLAIN = "server { listen 443 ssl; CERTIFICATE location /line-1/ { proxy_pass http://127.0.0.1:8000/; } }".replace(
    "CERTIFICATE", " ".join(re.findall(r"ssl_certificate.*;", ADVISED))
)
NAME = "parts.localhost"  # browsers take any such name for this machine
TOKEN = {"Authorization": "Bearer secret"}


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificate")
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={NAME} -keyout key -out pem"
    subprocess.run([required("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def proxy(model, client_of, cleanup, certificate, tmp_path):
    """A function that serves the model behind an nginx `server` block, and returns a client of the proxy."""

    def start(block, access):
        port, inner = free_port(), client_of(create_api(model, access)).base_url.port
        block = block.replace("443", f"127.0.0.1:{port}").replace(":8000", f":{inner}")
        block = re.sub(r"/etc/ssl/\S+\.(pem|key)", rf"{certificate}/\1", block.replace("parts.example.com", NAME))
        folders = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        settings = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders} {block} }}"
        (tmp_path / "nginx.conf").write_text(settings)
        cleanup.enter_context(started([required("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], port))
        options = {"headers": {"Host": f"{NAME}:{port}"}, "verify": False, "trust_env": False, "timeout": PATIENCE}
        return cleanup.enter_context(httpx.Client(base_url=f"https://127.0.0.1:{port}", **options))

    return start


@pytest.mark.parametrize(("block", "path"), [(ADVISED, "/"), (PLAIN, "/line-1/")], ids=["advised", "default headers"])
def test_behind_a_proxy_the_page_works_and_a_token_is_needed(proxy, browser, patterns, block, path):
    client = proxy(block, Access.at("127.0.0.1", "secret", [NAME]))
    assert client.post(f"{path}predict", content=png(1, 60)).status_code == 401
    assert client.post(f"{path}predict", content=png(1, 60), headers=TOKEN).json()[0]["closest"] == "bee"
    foreign = TOKEN | {"Origin": f"https://{NAME}.other.example"}
    assert client.post(f"{path}predict", content=png(1, 60), headers=foreign).status_code == 403
    with browser.new_page(ignore_https_errors=True) as page:
        page.goto(f"https://{NAME}:{client.base_url.port}{path}")
        page.get_by_label("Token").fill("secret")
        page.keyboard.press("Enter")
        page.set_input_files("#files", patterns / "cat" / "0.png")
        expect(page.locator("#headline")).to_have_text("cat")


def test_the_advised_proxy_passes_a_large_photo_on(proxy):
    client = proxy(ADVISED, Access.at("127.0.0.1", "secret", [NAME]))
    assert client.post("/predict", content=png(1, 60) + bytes(20_000_000), headers=TOKEN).json()[0]["closest"] == "bee"


def test_a_server_without_a_token_answers_nothing_that_was_forwarded(proxy):
    client = proxy(ADVISED, Access())
    for host in (NAME, "localhost"):
        assert client.get("/model", headers={"Host": host}).status_code == 403
    assert "needs a token" in client.post("/predict", content=png(1, 60), headers={"Host": "localhost"}).text
