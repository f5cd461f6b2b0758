"""The cases on which an end does not yet agree with the processor. Each is a strict expected failure."""


def cases(name, *variations):
    return {f"{name}[{variation}]" for variation in variations}


WITH_MESSAGES = "english-full-fresh", "russian-full-formulaic", "chinese-full-silent"
WITHOUT_MESSAGES = "chinese-tools-silent", "english-none-fresh"

KNOWN_DIFFERENCES = {
    "gateway": {
        # It judges each of the helper's agent spans afresh, as the tool spans above them have not come yet.
        *cases("test_a_manager_keeps_delegating_the_same_job", *WITH_MESSAGES),
        # It does not say `partial` on an agent span whose root has already passed.
        *cases(
            "test_background_work_that_outlives_its_root_is_still_judged",
            "english-full-fresh",
            *WITHOUT_MESSAGES,
        ),
    },
    "guard": {
        # With no user message, it continues an agent's sequence even after `new_invocation()`.
        *cases("test_a_worker_with_five_hundred_invocations_under_one_root", "chinese-tools-silent-numbers"),
        *cases(
            "test_a_planner_hands_a_worker_twelve_items_and_each_has_one_failed_call",
            *(f"in a tool call-it answers unaided-{variation}" for variation in WITHOUT_MESSAGES),
            *(f"between turns-it answers unaided-{variation}" for variation in WITHOUT_MESSAGES),
        ),
        # It never takes a message from `record_user` as a follow-up, so "Step 4 of 50" counts as news.
        *cases(
            "test_a_storm_is_not_hidden_by_what_comes_between_its_calls",
            *(f"a note-{variation}" for variation in WITH_MESSAGES),
        ),
        # It takes the helper's return for a handoff, and does not see that the manager's call delegates.
        *cases("test_a_manager_keeps_delegating_the_same_job", *WITH_MESSAGES),
    },
}
