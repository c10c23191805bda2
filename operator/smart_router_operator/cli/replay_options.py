"""The Holdout's settings, as flags of the commands that try a router out."""

from typing import Annotated, Literal

import typer

TopUpChoice = Annotated[
    Literal["none", "append", "lean"],
    typer.Option(
        metavar="HOW",
        help="The kind of top-up: none, append or lean.",
    ),
]
Recovery = Annotated[
    bool, typer.Option(help="Let the model ask for tools with find_tools. Always on with lean.")
]
KeepCache = Annotated[
    bool, typer.Option(help="Send the tools in a steady order, and add missing cache marks.")
]
