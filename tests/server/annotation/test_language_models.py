"""The language models' client, over real sockets."""

import json
import logging
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from deixis.errors import BadInputError, UnavailableError
from deixis_server.annotation.language_models.client import LanguageModel
from deixis_server.annotation.language_models.endpoint import RETRIES, api_url
from deixis_server.annotation.language_models.replies import BadReplyError, ModelReply, parse_json
from deixis_server.annotation.references import phrase_finder
from deixis_server.annotation.references.phrases import FINDER
from deixis_server.settings import Settings
from tests.support.endpoints import (
    SMALL_MODEL,
    Response,
    completion,
    failure,
    serve_transformers,
)
from tests.support.processes import free_port, until

KEY = "sk-of-the-lab"
HELLO = [{"role": "user", "content": "Hej på dig"}]


class Count(BaseModel):
    count: int


def count(answer):
    return parse_json(answer, Count).count


@pytest.fixture
def model(endpoint, tmp_path):
    return LanguageModel(endpoint.url, "tiny", tmp_path, KEY)


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("", "/v1"),
        ("/", "/v1"),
        ("/v1/", "/v1"),
        ("/v1/chat/completions", "/v1"),
        ("/api", "/api/v1"),
        ("/vllm", "/vllm/v1"),
        ("/v1beta/openai/", "/v1beta/openai"),
    ],
)
def test_the_url_may_come_with_or_without_its_version(endpoint, tmp_path, given, path):
    endpoint.says("Hej")
    assert LanguageModel(endpoint.url + given, "tiny", tmp_path).complete(HELLO).text == "Hej"
    assert endpoint.requests[0].path == f"{path}/chat/completions"


@pytest.mark.parametrize(
    "rest", ["", "127.0.0.1:port", "[::1", f"me:{KEY}@127.0.0.1", f"127.0.0.1/v1?key={KEY}"]
)
def test_a_bad_url_is_refused_without_being_quoted(rest):
    with pytest.raises(BadInputError, match="DEIXIS_LLM_URL must be") as raised:
        api_url(f"http://{rest}")
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("key", [None, KEY])
def test_nothing_comes_from_openai_variables(endpoint, tmp_path, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer ambient\nX-Team: ambient")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{endpoint.url}/ambient")
    endpoint.says("Hej")
    LanguageModel(endpoint.url, "tiny", tmp_path, key).complete(HELLO)
    [request] = endpoint.requests
    assert "ambient" not in repr(request)
    assert request.headers.get("authorization") == (key and f"Bearer {key}")
    with pytest.raises(UnavailableError, match="needs both DEIXIS_LLM_URL and DEIXIS_LLM_MODEL"):
        LanguageModel.from_settings(Settings(data=tmp_path, llm_url=None, llm_model="tiny"))


def test_a_local_endpoint_is_not_reached_through_a_proxy(endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", endpoint.url)
    monkeypatch.setenv("no_proxy", "")
    endpoint.says("Hej")
    LanguageModel(endpoint.url, "tiny", tmp_path).complete(HELLO)
    # A proxy is sent the whole URL.
    assert endpoint.requests[0].path == "/v1/chat/completions"


def test_a_reply_is_kept_with_its_prompt_and_outlasts_the_client(endpoint, model, tmp_path):
    endpoint.says("Hej")
    reply = model.complete(HELLO)
    assert reply == ModelReply(text="Hej", prompt_tokens=11, reply_tokens=3)
    again = LanguageModel(f"{endpoint.url}/v1", "tiny", tmp_path, "another key").complete(HELLO)
    assert again == reply.model_copy(update={"cached": True})
    [request] = endpoint.requests
    [path] = tmp_path.glob("*/*")
    kept = json.loads(path.read_bytes())
    assert (kept["request"]["body"], kept["reply"]["text"]) == (request.body, "Hej")


def test_any_change_to_a_request_is_asked_anew(endpoint, model, tmp_path):
    endpoint.says(*"abcde")
    parts = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    replies = [
        model.complete(HELLO),
        model.complete(HELLO, seed=1),
        model.complete([{"role": "user", "content": parts}]),
        LanguageModel(endpoint.url, "other", tmp_path).complete(HELLO),
        LanguageModel(f"{endpoint.url}/other", "tiny", tmp_path).complete(HELLO),
    ]
    assert [reply.text for reply in replies] == list("abcde")
    assert endpoint.requests[1].body["seed"] == 1
    assert endpoint.requests[2].body["messages"][0]["content"] == parts


@pytest.mark.parametrize("torn", [b"", b'{"request": {"u', b"\xff\0\0", b"[]", b'{"reply": {}}'])
def test_a_torn_file_is_replaced(endpoint, model, tmp_path, torn):
    endpoint.says("first", "second", "third")
    model.complete(HELLO)
    [path] = tmp_path.glob("*/*")
    path.write_bytes(torn)
    assert [model.complete(HELLO).text for _ in range(2)] == ["second", "second"]


def test_a_cache_that_cannot_be_written_is_named(endpoint, tmp_path):
    endpoint.says("Hej")
    (tmp_path / "taken").touch()
    with pytest.raises(UnavailableError, match=r"Cannot keep the model's replies in .*taken"):
        LanguageModel(endpoint.url, "tiny", tmp_path / "taken").complete(HELLO)


def test_threads_run_side_by_side_and_pay_once_for_the_same_request(endpoint, model):
    endpoint.says(*(completion(text, held=True) for text in "abcd"))
    with ThreadPoolExecutor(12) as pool:
        asked = [pool.submit(model.complete, HELLO, seed=index % 4) for index in range(12)]
        try:
            until(lambda: len(endpoint.requests) >= 4)
        finally:
            endpoint.release.set()
    texts = [future.result().text for future in asked]
    assert (texts, sorted(texts[:4])) == (texts[:4] * 3, list("abcd"))
    assert len(endpoint.requests) == 4


def test_the_key_is_never_stored_logged_or_shown(endpoint, model, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    endpoint.says("Hej", failure(401, f"Incorrect key: {KEY}"))
    model.complete(HELLO)
    with pytest.raises(UnavailableError, match="refused the key") as raised:
        model.complete(HELLO, seed=1)
    [path] = tmp_path.glob("*/*")
    shown = "".join(traceback.format_exception(raised.value))
    assert KEY not in path.read_text(encoding="utf-8") + caplog.text + shown


@pytest.mark.parametrize(
    "answer",
    [
        '{"count": 2}',
        '```json\n{"count": 2}\n```',
        'Sure {smile}! Here it is: {"count": 2, "why": "a } and a {"}. Anything else? {}',
        'At first {"count": 1}, but rather {"count": 2}',
        '<think>Perhaps {"count": 1}</think>\n{"count": 2}',
        '{"count": 2} <think>or {"count": 1}',
    ],
)
def test_json_is_found_in_a_chatty_reply(endpoint, model, answer):
    endpoint.says(answer)
    assert model.ask(HELLO, count) == 2
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ("Two.", 'no JSON object with "count"'),
        (completion(None), "no JSON object"),
        ('{"count": 1', "no JSON object"),
        ('Perhaps {"count": 1}</think> I cannot tell.', "no JSON object"),
        ('{"count": "many"}', "count: Input should be a valid integer"),
        (completion('Perhaps {"count": 1}, or', "length"), "cut off"),
    ],
)
def test_a_bad_reply_is_asked_for_once_more_with_its_fault(endpoint, model, bad, fault):
    endpoint.says(bad, '{"count": 2}')
    assert [model.ask(HELLO, count) for _ in range(2)] == [2, 2]
    _, second = endpoint.requests
    question, answer, complaint = second.body["messages"]
    assert ([question], answer["role"]) == (HELLO, "assistant")
    assert fault in complaint["content"]


def test_two_bad_replies_are_kept_but_not_given_again(endpoint, model, tmp_path):
    endpoint.says("Two.", "I said two.", '{"count": 2}')
    with pytest.raises(BadReplyError, match="no JSON object"):
        model.ask(HELLO, count)
    assert len(endpoint.requests) == 2
    assert model.ask(HELLO, count) == 2
    assert endpoint.requests[2].body["messages"] == HELLO
    kept = [json.loads(path.read_bytes()) for path in tmp_path.glob("*/*.bad-*.json")]
    assert {entry["reply"]["text"] for entry in kept} == {"Two.", "I said two."}


@pytest.mark.parametrize(
    "trouble", [failure(429), failure(500), failure(503), completion("Hej", torn=True)]
)
def test_passing_trouble_is_retried(endpoint, model, trouble):
    endpoint.says(trouble, "Hej")
    assert model.complete(HELLO).text == "Hej"
    assert len(endpoint.requests) == 2


def test_the_wait_is_the_one_that_the_endpoint_asks_for(endpoint, model, monkeypatch):
    waits_s = []
    monkeypatch.setattr("time.sleep", waits_s.append)
    endpoint.says(failure(429, headers={"Retry-After": "17"}), "Hej")
    assert model.complete(HELLO).text == "Hej"
    assert sum(waits_s) == pytest.approx(17)


@pytest.mark.parametrize(
    ("trouble", "tries", "message"),
    [
        (failure(429), 1 + RETRIES, "rate limit.*Retry later"),
        (failure(429, headers={"Retry-After": "86400"}), 1, "rate limit.*Retry later"),
        (failure(500, "Out of\nmemory"), 1 + RETRIES, "HTTP 500 Out of memory.*endpoint's log"),
        (failure(403), 1, "refused the key.*DEIXIS_LLM_KEY"),
        (failure(404), 1, "does not serve 'tiny'.*DEIXIS_LLM_MODEL"),
        (failure(400, "Unknown model"), 1, "Unknown model.*DEIXIS_LLM_MODEL"),
        (Response(b"", 307, {"Location": "/elsewhere"}), 1, "has moved.*DEIXIS_LLM_URL"),
        (Response(b"<html>Sign in</html>"), 1, "not with a chat completion.*DEIXIS_LLM_URL"),
        (Response({"choices": []}), 1, "not with a chat completion"),
    ],
)
def test_lasting_trouble_is_explained_and_not_cached(endpoint, model, trouble, tries, message):
    endpoint.says(trouble)
    with pytest.raises(UnavailableError, match=message):
        model.ask(HELLO, count)
    assert len(endpoint.requests) == tries
    endpoint.says('{"count": 2}')
    assert model.ask(HELLO, count) == 2


def test_a_silent_endpoint_times_out(endpoint, tmp_path):
    endpoint.says(completion("Hej", held=True))
    with pytest.raises(UnavailableError, match=r"within 0\.1 s.*DEIXIS_LLM_TIMEOUT_S"):
        LanguageModel(endpoint.url, "tiny", tmp_path, timeout_s=0.1).complete(HELLO)


def test_an_endpoint_that_is_down_is_named(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(UnavailableError, match=f"{url}/v1 cannot be reached.*Start it"):
        LanguageModel(url, "tiny", tmp_path).complete(HELLO)


def test_options_that_a_reasoning_model_refuses_are_put_its_way(endpoint, model):
    endpoint.says(
        failure(400, param="max_tokens", code="unsupported_parameter"),
        failure(400, param="temperature", code="unsupported_value"),
        "Hej",
    )
    assert [model.complete(HELLO, max_tokens=limit).text for limit in (5, 6)] == ["Hej", "Hej"]
    assert [request.body for request in endpoint.requests[2:]] == [
        {"model": "tiny", "messages": HELLO, "max_completion_tokens": limit} for limit in (5, 6)
    ]


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_real_endpoint(processes, tmp_path, monkeypatch):
    """The model is too small to follow the prompts, so this shows transport and bad replies."""
    url = serve_transformers(processes)
    settings = Settings(data=tmp_path, llm_url=url, llm_model=SMALL_MODEL, llm_timeout_s=600)
    model = LanguageModel.from_settings(settings)
    story = [{"role": "user", "content": "Tell me a long story."}]
    reply = model.complete(story, max_tokens=5)
    assert reply.text.strip()
    assert (reply.cut_off, reply.reply_tokens, reply.cached) == (True, 5, False)
    assert model.complete(story, max_tokens=5).cached

    # No answer fits in so few tokens.
    monkeypatch.setattr(phrase_finder, "MAX_TOKENS", 2)
    read = phrase_finder.PhraseFinder(settings).read("Look at the sofa.")
    assert (read.author_kind, read.author) == ("rule", FINDER)
    assert read.notes[0].startswith(f"{SMALL_MODEL} gave no usable reply")

    (tmp_path / "no-model").mkdir()
    with pytest.raises(UnavailableError, match=r"no-model.*DEIXIS_LLM_MODEL"):
        LanguageModel(url, str(tmp_path / "no-model"), tmp_path).complete(story)
