"""The checks beyond the plain test run. `nox` runs the default ones; `nox -l` lists all."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import nox

nox.options.default_venv_backend = "uv|virtualenv"

LINTERS = [
    "ruff==0.17.8",
    "mypy==2.5.0",
    "import-linter==2.18",
    "types-PyYAML==6.0.12.20261223",
    "types-jmespath==1.1.0.20260724",
    "types-regex==2026.12.31.20261229",
]
OLDEST = [
    "click==8.2.0",
    "jinja2==3.1.6",
    "msgspec==0.19.0",
    "opentelemetry-proto==1.35.0",
    "protobuf==5.26.0",  # the oldest that it allows
    "pyyaml==6.0.1",
    "regex==2024.11.6",
    "rich==13.7.0",
]
OLDEST_MONITOR = (
    "alembic==1.16.1 fastapi==0.115.0 httptools==0.6.1 platformdirs==4.2.0 psycopg==3.2.3 "
    "pyfastcdc==0.3.0 sqlalchemy==2.0.36 uvicorn==0.30.0 "
    "anyio==4.4.0 httpx==0.28.1"  # for that FastAPI's test client
)


class Adapter(NamedTuple):
    """A hook's live tests, and what they need beyond its extra."""

    tests: str
    oldest: str
    current: str


ADAPTERS = {
    "anthropic": Adapter(
        "tests/adapters/http/live/anthropic",
        oldest="anthropic[aiohttp,bedrock]==0.68.0 httpx==0.28.1",
        current="anthropic[aiohttp,bedrock]==2.25.0 boto3==1.44.23",
    ),
    "bedrock": Adapter(
        "tests/adapters/http/live/bedrock",
        oldest="boto3==1.35.36 aiobotocore==2.15.2",
        current="boto3==1.44.23 aiobotocore==3.11.0",
    ),
    "google-genai": Adapter(
        "tests/adapters/http/live/google_genai",
        oldest="google-genai==1.39.0 aiohttp==3.12.15",
        current="google-genai==3.12.0 aiohttp==3.14.5",
    ),
    "http": Adapter(
        "tests/adapters/http/live/libraries",
        oldest=(
            "httpx==0.27.0 httpx2==2.18.4 aiohttp==3.10.11 requests==2.31.0 urllib3==2.0.7 "
            "grpcio==1.62.3 websockets==13.0 ollama==0.5.3 wrapt==1.16.0"
        ),
        current=(
            "httpx==0.29.0 httpx2==2.18.4 aiohttp==3.14.5 requests==2.34.2 urllib3==2.8.1 "
            "grpcio==1.86.1 websockets==17.4 ollama==0.6.5 wrapt==2.5.2"
        ),
    ),
    "langchain": Adapter(
        "tests/adapters/langchain/live",
        oldest=(
            "langchain==1.0.0 langchain-core==1.0.0 langchain-openai==1.0.0 "
            "langgraph==1.0.0 langgraph-prebuilt==1.0.0 openai==2.54.0"
        ),
        current=(
            "langchain==1.7.1 langchain-core==1.9.6 langchain-openai==1.8.11 "
            "langgraph==1.3.6 langgraph-prebuilt==1.2.0 openai==3.76.1 "
            "langchain-anthropic==1.9.3 langchain-aws==1.10.4 langchain-google-genai==4.6.0"
        ),
    ),
    "langsmith": Adapter(
        "tests/adapters/langsmith/live",
        oldest="langsmith==0.4.0 openai==1.99.9",
        current="langsmith==0.18.3 openai==3.76.1",
    ),
    "litellm": Adapter(
        "tests/adapters/http/live/litellm",
        oldest="litellm==1.80.0 openai==2.8.0 boto3==1.36.0 tenacity==9.1.4",
        current="litellm==1.115.1 openai==3.76.1 boto3==1.44.23 tenacity==9.1.4",
    ),
    "llamaindex": Adapter(
        "tests/adapters/llamaindex/live",
        oldest="llama-index-core==0.13.0 llama-index-llms-openai==0.5.0",
        current=(
            "llama-index-core==0.14.26 llama-index-llms-openai==0.9.1 "
            "llama-index-workflows==2.26.1 llama-index-llms-google-genai==0.12.0 "
            "llama-index-tools-mcp==0.6.0 llama-index-llms-anthropic==0.12.3 "
            "anthropic==0.125.0"  # the newest that this LLM class works with
        ),
    ),
    "openai-agents": Adapter(
        "tests/adapters/openai/live/agents",
        oldest="openai-agents==0.4.0 openai==2.5.0",
        current="openai-agents==0.28.0 openai==3.76.1",
    ),
    "openai": Adapter(
        "tests/adapters/openai/live/sdk",
        oldest="openai==1.99.9",
        current="openai==3.76.1",
    ),
    "otel": Adapter(
        "tests/adapters/otel/live",
        oldest=(
            "opentelemetry-sdk==1.36.0 openai==3.76.1 openinference-instrumentation-openai==0.1.81"
        ),
        current=(
            "opentelemetry-sdk==1.45.2 opentelemetry-instrumentation==0.66b2 openai==3.76.1 "
            "openinference-instrumentation-openai==0.1.81"
        ),
    ),
    "pydantic-ai": Adapter(
        "tests/adapters/pydantic_ai/live",
        oldest="pydantic-ai-slim==1.0.0 opentelemetry-sdk==1.36.0 openai==1.109.1 logfire==4.4.0",
        current=(
            "pydantic-ai-slim[openai,anthropic,google,mcp]==2.82.0 opentelemetry-sdk==1.45.2 "
            "openai==3.76.1 anthropic==2.25.0 google-genai==3.12.0 logfire==6.2.0 "
            "pydantic-ai-harness[code-mode]==0.36.0"
        ),
    ),
}
BRIDGES = {
    "inspect": "inspect-ai==0.3.298",
    "mcp": "mcp==2.4.1",
    "pydantic-evals": (
        "pydantic-evals==2.82.0 pydantic-ai-slim==2.82.0 opentelemetry-sdk==1.45.2 logfire==6.2.0"
    ),
}
PYTEST = {
    "oldest": "pytest==8.0.0 pytest-asyncio==0.23.8 pytest-xdist==3.5.0 anyio==4.4.0 trio==0.26.2",
    "current": "pytest==9.2.0 pytest-asyncio==1.5.0 pytest-xdist==3.9.0 anyio==4.16.0 trio==0.35.0",
}
# What each further recorder needs, beside the frameworks that share one environment.
RECORDERS = {
    "adk": "google-adk==2.17.1",
    "anthropic": "",
    "bedrock_logs": "",
    "claude_agent": "claude-agent-sdk==0.2.205",
    "codex": "",
    "envelope": "opentelemetry-instrumentation-openai-v2==2.4b0 opentelemetry-util-genai==0.4b0",
    "gemini_logs": "",
    "javascript": "",
    "langchain_state": "langchain-classic==1.1.0",
    "langfuse": "langfuse==5.3.0",
    "langfuse_v2": "langfuse==2.60.10",
    "langsmith": "",
    "llamaindex_dumps": "",
    "mlflow": "mlflow==3.19.0 boto3==1.45.9",
    "openai_agents": "",
    "prior_art": "agentdog==0.1.1 agenteval-python==0.1.0",
    "pydantic_ai_history": "",
    "vercel_messages": "",
}
JUDGES = {
    "oldest": "openai==1.99.9 pydantic-ai-slim==1.0.0 opentelemetry-sdk==1.36.0 sacrebleu==2.4.0",
    "current": "openai==3.76.1 pydantic-ai-slim==2.82.0 rouge-score==0.1.2 sacrebleu==2.6.0",
}
# The newest versions that share one environment are the ones that the fixtures were made with.
RECORDED = json.loads(Path("fixtures/versions.json").read_text())
TOGETHER = sorted({f"{name}=={v}" for pins in RECORDED.values() for name, v in pins.items()})
CLIENTS = ["anthropic==2.25.0", "boto3==1.44.23", "google-genai==3.12.0", "litellm==1.115.1"]
TOGETHER += CLIENTS
OVER_CLIENTS = (
    "openai==3.76.1 openai-agents==0.28.0 pydantic-ai-slim==2.82.0 opentelemetry-sdk==1.45.2 "
    "langchain==1.7.1 langchain-core==1.9.6 langchain-anthropic==1.9.3 langchain-aws==1.10.4 "
    "langchain-google-genai==4.6.0 strands-agents==1.70.0 smolagents==1.26.0 "
    "claude-agent-sdk==0.2.205"
)


def newest_python():
    """Return the newest Python at hand, on the path or under pyenv."""
    for minor in range(20, 11, -1):
        installed = sorted(Path.home().glob(f".pyenv/versions/3.{minor}.*/bin/python"))
        if found := (installed[-1] if installed else shutil.which(f"python3.{minor}")):
            return str(found)
    return "3.11"


def run_live(session, *arguments, **options):
    """The frameworks' own warnings are not ours to fail on."""
    session.run("pytest", "-q", "-W", "default", *arguments, *session.posargs, **options)


@nox.session(python="3.11")
def lint(session):
    """Run ruff on everything, mypy on the source, and import-linter."""
    session.install("-e", ".[all,test]", *TOGETHER, *LINTERS)
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session(python="3.11")
def oldest(session):
    """Test on the oldest Python, with the oldest dependencies that are allowed."""
    session.install("-e", ".[monitor,test-tools]", *OLDEST, *OLDEST_MONITOR.split())
    session.run("pytest", "-q", *session.posargs)


@nox.session(python=newest_python(), name="newest")
def newest(session):
    """Test on the newest Python at hand."""
    session.install("-e", ".[test]")
    session.run("pytest", "-q", *session.posargs)


@nox.session(python="3.11", name="adapter")
@nox.parametrize("version", ["oldest", "current"])
@nox.parametrize("name", list(ADAPTERS))
def adapter(session, name, version):
    """Test one hook on its real framework, alone in its environment."""
    session.install("-e", f".[test-tools,{name}]", *getattr(ADAPTERS[name], version).split())
    run_live(session, ADAPTERS[name].tests)


@nox.session(python="3.11")
@nox.parametrize("name", list(BRIDGES))
def bridge(session, name):
    """Test Heeler's scorers inside another evaluation tool."""
    session.install("-e", f".[test-tools,{name}]", *BRIDGES[name].split())
    run_live(session, f"tests/adapters/{name.replace('-', '_')}/live")


@nox.session(python="3.11")
def oldest_mcp(session):
    """Test the MCP server on the oldest SDK that is allowed."""
    session.install("-e", ".[test-tools,mcp]", "mcp==2.1.0")
    run_live(session, "tests/adapters/mcp/live")


@nox.session(python="3.11")
@nox.parametrize(
    "client", ["mcp==1.10.0 pydantic==2.11.7", "fastmcp==4.2.12"], ids=["v1", "fastmcp"]
)
def mcp_client(session, client):
    """Test cassettes and mocks on the MCP clients that the server's own sessions do not have."""
    session.install("-e", ".[test-tools]", *client.split())
    run_live(session, "tests/adapters/mcp/live/test_mcp_clients.py")


@nox.session(python="3.11")
@nox.parametrize("version", list(PYTEST))
def pytest_plugin(session, version):
    """Test the pytest plugin beside the plugins that users have."""
    session.install("-e", ".", "hypothesis==6.177.3", *PYTEST[version].split())
    for folder in ("tests/adapters/pytest", "tests/adapters/pytest/live"):  # pytest would drop one
        run_live(session, "-p", "no:asyncio", folder)


@nox.session(python="3.11")
def browser(session):
    """Test the HTML report and the web UI in the Chromium on the path, and JUnit in a parser."""
    tools = ["playwright==1.66.1", "axe-playwright-python==0.1.8", "junitparser==5.0.3"]
    session.install("-e", ".[test]", *tools)
    run_live(session, "tests/toolkit/reports/live", "tests/monitor/ui/live")


@nox.session(python="3.11")
def postgresql(session):
    """Run the monitor's tests again, on a PostgreSQL server that they start themselves."""
    session.install("-e", ".[test]")
    session.run("pytest", "-q", "tests/monitor", *session.posargs, env={"HEELER_TEST_PG": "1"})


@nox.session(python="3.11")
def exporter(session):
    """Send a real Pydantic AI run to `heeler serve`, by OpenTelemetry's own exporter."""
    tools = [
        *ADAPTERS["pydantic-ai"].current.split(),
        "opentelemetry-exporter-otlp-proto-http==1.45.2",
    ]
    session.install("-e", ".[test]", *tools)
    run_live(session, "tests/monitor/server/live")


@nox.session(python="3.11")
def cluster(session):
    """Test on a real Dask scheduler with two worker processes."""
    session.install("-e", ".[test-tools,dask]", "distributed==2026.11.0")
    run_live(session, "tests/adapters/dask/live")


@nox.session(python="3.11")
def together(session):
    """Test hooks that see the same calls, with every framework installed."""
    session.install("-e", ".[test,all]", *TOGETHER)
    run_live(session, "tests/adapters/live")


@nox.session(python="3.11")
def providers(session):
    """Test the payloads against the types of each SDK, and frameworks on each provider's client."""
    session.install("-e", ".[test-tools]", *CLIENTS, *OVER_CLIENTS.split())
    run_live(session, "tests/adapters/payloads/live", "tests/adapters/http/live/frameworks")


@nox.session(python="3.11")
@nox.parametrize("version", list(JUDGES))
def judge(session, version):
    """Test LLMJudge on its real clients, and Bleu and Rouge on their libraries."""
    session.install("-e", ".[test-tools,llm-judge,pydantic-ai,reference]", *JUDGES[version].split())
    run_live(session, "tests/adapters/models/live", "tests/toolkit/prose/live")


@nox.session(python="3.11", default=False)
def local_model(session):
    """Have a tiny real model judge. It needs llama.cpp's llama-server, and downloads 270 MB."""
    if not shutil.which("llama-server"):
        session.error("put llama-server on the path; conda-forge has it, as llama.cpp")
    converters = "gguf==0.19.0 huggingface-hub==2.8.0 ml-dtypes==0.7.0 safetensors==0.8.0"
    session.install("-e", ".[test-tools,llm-judge]", "openai==3.76.1", *converters.split())
    run_live(session, "tests/adapters/local_model/live")


@nox.session(python="3.11", default=False, reuse_venv=False)
@nox.parametrize("name", list(ADAPTERS))
def latest(session, name):
    """Test one hook on the latest release of its framework, to warn of upstream changes."""
    # With no floor at all, the resolver may settle a conflict by going back years.
    unpinned = ADAPTERS[name].current.replace("==", ">=").split()
    session.install("-e", f".[test-tools,{name}]", *unpinned)
    run_live(session, ADAPTERS[name].tests)


@nox.session
def plugin(session):
    """Install the example plugin as a stranger's package, and run the conformance checks on it."""
    folder = Path(session.create_tmp()).resolve()
    session.install(".[test-tools]", "examples/plugin")
    shutil.copy("examples/plugin/test_tinyloop.py", folder)
    with session.chdir(folder):
        session.run("pytest", "-q", "-c", os.devnull, "--rootdir", ".", "test_tinyloop.py")


@nox.session
@nox.parametrize("source", ["wheel", "git", "readme"])
def installed(session, source):
    """Install as a user would, and run an example outside the checkout."""
    folder = Path(session.create_tmp()).resolve() / "work"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if source == "readme":
        [command] = re.findall(
            r"(?m)^python3 .*heeler run.*$", Path("README.md").read_text("utf-8")
        )
        session.run("git", "clone", "-q", ".", str(folder), external=True)
        with session.chdir(folder):
            session.run("sh", "-c", command, external=True)
        return
    if source == "wheel":
        session.install("build==1.6.1")
        session.run("python", "-m", "build", "--outdir", str(folder), silent=True)
        session.install(str(next(folder.glob("*.whl"))))
    else:
        session.install(f"heeler @ git+{Path.cwd().as_uri()}")
    with session.chdir(folder):
        session.run("heeler", "init")
        session.run("heeler", "run", "--html", "report.html")
        session.run("heeler", "adapters")


@nox.session(default=False, python="3.11")
def record(session):
    """Make fixtures/ again, at the versions in fixtures/versions.json."""
    session.install("-e", ".[test,all]", *TOGETHER, *ADAPTERS["http"].current.split())
    session.run("python", "fixtures/record.py")
    for hook in ADAPTERS.values():
        run_live(session, hook.tests, "-k", "conformance", env={"HEELER_RECORD": "1"})


@nox.session(default=False, python="3.11")
@nox.parametrize("name", list(RECORDERS))
def record_format(session, name):
    """Make one format's fixtures again. Recorders that are not listed say how to run them."""
    session.install("-e", ".[test,all]", *TOGETHER)
    if RECORDERS[name]:
        session.install(*RECORDERS[name].split())
    session.run("python", "fixtures/record.py", name)
