"""The `fairframe` command. Nothing here imports a heavy library before a command runs."""

import click

from fairframe import __version__
from fairframe._cli.audit import audit
from fairframe._cli.check_rows import check_rows
from fairframe._cli.demo import demo
from fairframe._cli.gaps import gaps
from fairframe._cli.models import compare, tune
from fairframe._cli.plan import plan
from fairframe._cli.rebalance import rebalance
from fairframe._cli.register import register


@click.group(
    commands=[audit, check_rows, compare, demo, gaps, plan, rebalance, register, tune],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="fairframe")
def main() -> None:
    """Measure and repair unequal outcomes between groups in a training table.

    Results go to stdout and messages to stderr. The exit code is 0 when all is well, 1 when a
    fairness check fails, and 2 for bad input. Start with `fairframe demo`.
    """
