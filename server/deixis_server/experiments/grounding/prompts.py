"""The benchmark's prompts, for grounding, rewriting and grading."""

from deixis_server.annotation.references.referents.lexicon import words_of
from deixis_server.experiments.grounding.questions import Question

AS_IN = ", as in: "

_REWRITE = """\
Two people are talking about things in a room. Rewrite the phrase between ** marks so that \
somebody who sees the room, but has not heard the talk, could find what it refers to.
- Answer with one plain noun phrase of 3 to 8 words, and nothing else.
- Put the object's name in place of a pronoun.
- For a part, name the whole too, as in "the handle of the door".
- Keep what tells it from others, such as its colour, size or place.
- If nothing fits, name the visible object that comes nearest. Never refuse.
"""

_GRADE = """\
A phrase between ** marks was rewritten, so that an object detector could find what it refers to. \
Grade the rewrite.
- good: it names the right object or part, and keeps what told it from others.
- borderline: it is of the right object, but is vague or has lost something.
- bad: it would lead to another object, or to none.
Flags: wrong_object if it names another object than the true one; missing_part if the phrase meant \
a part and the rewrite lacks the part or its whole; lost_qualifier if a colour, size or \
place is gone.
Answer with JSON alone, as in \
{"grade": "good", "wrong_object": false, "missing_part": false, "lost_qualifier": false}
"""


def dialogue(question: Question) -> str:
    before, phrase, after = question.said
    earlier = ["Said before:", *question.history] if question.history else []
    return "\n".join([*earlier, f"Said now: {before}**{phrase}**{after}"])


def _is_bare(question: Question) -> bool:
    return not (question.history or question.said[0] or question.said[2])


def grounding(question: Question, form: str) -> str:
    """The prompt for a model that follows instructions. `form` says how to write the box."""
    if _is_bare(question):
        return f'Where is "{question.phrase}" in the picture? {form}'
    return (
        f"The picture shows what a speaker sees.\n{dialogue(question)}\n"
        f'Where in the picture is the one object that "{question.phrase}" refers to? {form}'
    )


def caption(question: Question, max_words: int = 120) -> tuple[str, str]:
    """Return the phrase and its context, for a model that takes no instructions.

    The phrase comes first, because only the first box counts.
    """
    words = " ".join([*question.history, "".join(question.said)]).split()[-max_words:]
    return question.phrase, AS_IN + " ".join(words) if question.history else ""


def rewriting(question: Question) -> str:
    # The names are sorted, so that their order gives no hint.
    names = sorted({" ".join(words_of(each.object_name)) for each in question.objects})
    visible = f"Visible objects: {', '.join(names)}\n" if names else ""
    return f'{_REWRITE}\n{visible}{dialogue(question)}\n\nRewrite "{question.phrase}":'


def grading(question: Question, referent: str, rewrite: str) -> str:
    return f"{_GRADE}\n{dialogue(question)}\nTrue object: {referent}\nRewrite: {rewrite}"
