"""What the commands that ask a model share."""

from typing import Annotated

import typer

Url = Annotated[str | None, typer.Option(help="An OpenAI-compatible endpoint, or DEIXIS_LLM_URL.")]
KeyVariable = Annotated[
    str | None, typer.Option(help="The environment variable that holds the endpoint's key.")
]
Timeout = Annotated[float, typer.Option(min=0.1, max=86_400, help="Seconds for one reply.")]
Parallel = Annotated[int, typer.Option(min=1, max=256, help="The number of parallel requests.")]
