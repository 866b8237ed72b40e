"""What a datasheet asks that only the researcher can answer.

The sections are those of Gebru and others' "Datasheets for Datasets".
"""

SECTIONS = {
    "Motivation": {
        "purpose": "For what purpose was the dataset made?",
        "creators": "Who made it?",
        "funding": "Who funded it?",
    },
    "Composition": {
        "population": "Who are the participants, and whom do they stand for?",
        "sensitive": "Could anything in it be offensive or sensitive?",
    },
    "Collection": {
        "equipment": "What equipment was used?",
        "instructions": "What were the participants told to do?",
        "recruitment": "How were they recruited and paid?",
        "ethics": "Was there an ethical review, and what did they consent to?",
    },
    "Labelling": {"annotators": "Who were the annotators, and how were they instructed?"},
    "Uses": {
        "uses": "What has it been used for, and what else does it suit?",
        "misuses": "What should it not be used for?",
    },
    "Distribution and maintenance": {
        "distribution": "Where is it published, and how should it be cited?",
        "contact": "Who maintains it, and how can they be reached?",
        "withdrawal": "What happens to published copies if a participant withdraws?",
    },
}
QUESTIONS = {"title": "What is the dataset called?"} | {
    key: question for section in SECTIONS.values() for key, question in section.items()
}
KEYS = tuple(QUESTIONS)


def template() -> str:
    """The questions as a TOML file for the researcher to fill in."""
    lines = ["# Answers are published as you type them. An empty one is marked as unanswered."]
    lines += [f"\n# {question}\n{key} = '''\n'''" for key, question in QUESTIONS.items()]
    return "\n".join(lines)
