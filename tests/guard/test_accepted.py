"""Whatever the budget, `decimate` gives a history that the provider accepts."""

import copy
from random import Random
from types import SimpleNamespace

import pytest

from guard.agents import fresh
from guard.providers import Anthropic, AnthropicWithReminders, Bedrock, Gemini, Responses
from steadyspan import BudgetTooSmall, decimate
from steadyspan.guard import estimate_tokens


@pytest.mark.parametrize("carries_on", [True, False], ids=["from the result", "from the whole history"])
@pytest.mark.parametrize("provider", [Anthropic, AnthropicWithReminders, Responses, Gemini, Bedrock])
def test_every_prompt_of_a_long_run_is_accepted(provider, carries_on):
    provider, shortened = provider(), 0
    for seed in range(60):
        random = Random(seed)
        history, budget = [provider.task], random.randint(20, 2000)
        for turn in range(20):
            original, allowed = copy.deepcopy(history), budget
            try:
                prompt = decimate(history, allowed)
            except BudgetTooSmall as error:
                prompt = decimate(history, allowed := error.needed)
            provider.check(prompt, history)
            assert sum(map(estimate_tokens, prompt)) <= allowed and history == original
            assert prompt[0] is history[0] and prompt[-1] is history[-1]
            shortened += len(prompt) < len(history)
            history = (prompt if carries_on else history) + provider.exchange(random, turn, prompt)
    assert shortened > 200


THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
TEXT = {"type": "text", "text": "Done."}


def reply(*content, **fields):
    return {"role": "assistant", "content": list(content), **fields}


def after_a_cut(message):
    kept = decimate([("user", "Fix it."), ("assistant", fresh(0, 500)), message], 100)
    assert len(kept) == 2
    return kept[1]


@pytest.mark.parametrize(
    "form",
    [
        lambda *blocks: ("assistant", list(blocks)),
        lambda *blocks: reply(*(SimpleNamespace(**block) for block in blocks)),
        lambda *blocks: SimpleNamespace(type="ai", content=list(blocks)),
        lambda *blocks: {"type": "ai", "data": {"content": list(blocks)}},
        lambda *blocks: {"role": "assistant", "content": "Done.", "thinking_blocks": list(blocks[:-1])},
    ],
)
def test_a_copy_without_thinking_keeps_the_form_of_the_message(form):
    message = form(THINKING, TEXT)
    assert after_a_cut(message) == form(TEXT) and message == form(THINKING, TEXT)


@pytest.mark.parametrize(
    "block",
    [
        {"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "signed"}},
        {"type": "non_standard", "value": {"type": "redacted_thinking", "data": "sealed"}},
        {"type": "reasoning_content", "reasoning_content": {"text": "Hm.", "signature": "signed"}},
        {"reasoningContent": {"redactedContent": b"sealed"}},
    ],
)
def test_other_spellings_of_signed_thinking_go_too(block):
    assert after_a_cut(reply(block, TEXT)) == reply(TEXT)


@pytest.mark.parametrize(
    "message",
    [
        reply({"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed"}, TEXT),
        reply({"type": "thinking", "thinking": "Not signed."}, TEXT),
        {"type": "ai", "content": [THINKING, TEXT], "response_metadata": {"model_provider": "google_genai"}},
    ],
)
def test_reasoning_that_does_not_depend_on_the_history_stays(message):
    assert after_a_cut(message) is message


def test_the_thinking_that_opens_a_run_stays_and_a_reply_with_nothing_else_goes():
    opening = [("user", "Fix it."), reply(THINKING, TEXT)]
    long = reply({**THINKING, "thinking": fresh(0, 500)})
    assert decimate([*opening, long, reply(THINKING, TEXT)], 100) == [*opening, reply(TEXT)]


def test_an_id_that_every_turn_uses_again_does_not_tie_them_together():
    turn = [
        {"type": "code_interpreter_call", "id": "0", "container_id": "box"},
        {"type": "shell_call", "call_id": "0"},
        {"type": "shell_call_output", "call_id": "0", "output": fresh(0)},
    ]
    messages = [("user", "Fix it."), *turn * 10]
    assert decimate(messages, sum(map(estimate_tokens, messages[:4]))) == messages[:4]


def conversation(roles, form=str):
    """A role for each letter. A capital stands for a long message."""
    names = {"s": "system", "d": "developer", "u": "user", "a": "assistant"}
    texts = [fresh(at, 4000 if letter.isupper() else 3) for at, letter in enumerate(roles)]
    return [{"role": names[r.lower()], "content": form(text)} for r, text in zip(roles, texts, strict=True)]


def as_blocks(text):
    return [{"type": "text", "text": text}]


@pytest.mark.parametrize(
    ("roles", "form"),
    [
        *(
            (roles, form)
            for roles in ("suaduAu", "suaudAu", "suasuAu", "usauAu")
            for form in (str, as_blocks)
        ),
        ("suausAu", str),
    ],
)
def test_a_late_instruction_does_not_hold_on_to_a_long_reply(roles, form):
    messages = conversation(roles, form)
    assert decimate(messages, 500) == [*messages[:-2], messages[-1]]


@pytest.mark.parametrize("form", [str, as_blocks])
def test_a_late_system_message_stays_where_claude_takes_it(form):
    messages = conversation("uaauusauaausaau", form)
    for budget in range(sum(map(estimate_tokens, messages)) // 2, sum(map(estimate_tokens, messages))):
        Anthropic().check(decimate(messages, budget), messages)
