from pathlib import Path
from typing import Any

import click

from steadyspan.analysis.labels import read_labels
from steadyspan.cli import options
from steadyspan.inputs.files import STDIN, InputError
from steadyspan.output import replacing_text
from steadyspan.settings import Settings

_POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command()
@options.files
@click.option("--model", help="The model to ask.")
@click.option("--base-url", help="An OpenAI-compatible endpoint. By default OPENAI_BASE_URL, or OpenAI's.")
@click.option("--write-requests", type=options.NEW_FILE, help="Send nothing, but write a Batch input file.")
@click.option(
    "--read-responses",
    type=options.EXISTING_FILE,
    multiple=True,
    help="Send nothing, but read a Batch output file. Repeatable.",
)
@click.option("--trace", "named", multiple=True, help="Only the run whose trace id begins so. Repeatable.")
@click.option(
    "--all", "everything", is_flag=True, help="Also ask whether runs that look healthy did their task."
)
@options.labels
@click.option(
    "--second-pass", is_flag=True, help="Ask again about long runs, with more of the suspected part."
)
@click.option("--hints/--no-hints", default=False, help="Tell the model which steps the rules suspect.")
@click.option(
    "--json-schema", is_flag=True, help="Have the server enforce the answer's form, for small models."
)
@click.option(
    "--request-tokens",
    type=click.IntRange(min=2000),
    default=8000,
    help="The most in one request, by an estimate. [8000]",
)
@click.option(
    "--answer-tokens",
    type=click.IntRange(min=100),
    default=4000,
    help="The most in one answer, with its reasoning. [4000]",
)
@click.option("--max-cost", type=_POSITIVE, help="Cap on the job, in dollars. [5]")
@click.option(
    "--max-tokens", type=click.IntRange(min=1), help="Cap on the job. [1000000, if there is no price]"
)
@click.option("--concurrency", type=click.IntRange(1, 64), default=4, help="Requests at a time. [4]")
@click.option("--timeout", type=_POSITIVE, default=300, help="Seconds for one request. [300]")
@click.option("--retries", type=click.IntRange(0, 20), default=4, help="For one request. [4]")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder of answers that have been paid for. [~/.cache/steadyspan/judge]",
)
@click.option("-y", "--yes", is_flag=True, help="Send without asking first.")
@click.option("--content", is_flag=True, help="Include the model's reasons, which may quote the runs.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"], case_sensitive=False),
    help="By default text, or json if the output's name ends so. Other commands read that with --findings.",
)
@options.output
@options.settings
def command(
    files: tuple[Path, ...],
    model: str | None,
    write_requests: Path | None,
    read_responses: tuple[Path, ...],
    named: tuple[str, ...],
    everything: bool,
    labels: Path | None,
    second_pass: bool,
    hints: bool,
    json_schema: bool,
    request_tokens: int,
    answer_tokens: int,
    content: bool,
    form: str | None,
    output: Path,
    settings: Settings,
    **sending: Any,
) -> None:
    """Ask a model which step decided each failed or unstable run.

    This is the only command that calls a model. It sends a shortened copy of each run's content, after saying
    where to and at what likely cost. The key is read from OPENAI_API_KEY.

    Images are not sent, nor the middle of a text over 20,000 characters. Where an answer names no real step,
    the rules' suspects stand.

    A request is sent only if the cap would hold with every request under way at its largest. That relies on
    the server honouring max_completion_tokens. Run the same command again to resume, with the whole cap anew.
    Ctrl-C waits for the requests under way. A second one gives them up, and they may be billed twice. The
    exit status is 1 if the job stopped early, and what was found is still written.

    With batch files no cap applies. Give both commands the same files and labels. For a second pass, write
    requests with --second-pass and the first responses, and then read both files of responses.
    """
    from steadyspan.analysis.figures import indented_json, plural, short
    from steadyspan.analysis.findings_text import print_output, summary
    from steadyspan.analysis.judge import batch
    from steadyspan.analysis.judge.job import Job, choose
    from steadyspan.analysis.judge.prompt import Prompt
    from steadyspan.analysis.terminal import console
    from steadyspan.cli.sending import Sender

    is_live = not (write_requests or read_responses)
    if not model and (is_live or write_requests):
        raise click.UsageError("Name the model with --model.")
    if sending["base_url"] and not is_live:
        raise click.UsageError("Give only one of --base-url, --write-requests and --read-responses.")
    if (sending["max_cost"] or sending["max_tokens"]) and not is_live:
        raise click.UsageError("A cap cannot hold for a batch: leave out --max-cost and --max-tokens.")
    if write_requests and second_pass != bool(read_responses):
        raise click.UsageError("To write a second pass, give --second-pass and the first's --read-responses.")
    options.prepare_to_write(write_requests or output, settings)
    prompt = Prompt(model or "", request_tokens, answer_tokens, hints, json_schema)
    sender = Sender(prompt, settings, content, **sending) if is_live else None
    replies = batch.read_responses(read_responses)
    with options.reading(files) as inputs:
        names = [name.strip().lower().removeprefix("0x") for name in named]
        cases = choose(inputs, settings, read_labels(labels) if labels else {}, names, everything, replies)
        if read_responses and replies.keys().isdisjoint(case.id for case in cases):
            raise InputError(
                f"no response is about a run in {inputs}: give the files that the requests came from"
            )
        if not cases:
            click.echo(
                "No run failed or got stuck. Say which failed with --labels, or ask with --all.", err=True
            )
        if not read_responses and (empty := sum(not case.has_content for case in cases)):
            click.echo(f"Left out: {plural(empty, 'run')} whose spans hold no content.", err=True)
        job = Job(inputs, settings, cases, replies)
        if write_requests:
            requests = list(job.second_pass(prompt) if second_pass else job.first_pass(prompt))
            batch.write_requests(requests, write_requests)
            tokens = short(sum(request.tokens for request in requests))
            click.echo(f"Wrote {plural(len(requests), 'request')}, of about {tokens} tokens.", err=True)
            return
        with replacing_text(output) as out:  # Opened first, so that a bad path costs nothing.
            stopped = sender and sender.run(job, second_pass)
            findings = job.output(model, content)
            if (form or ("json" if ".json" in map(str.lower, output.suffixes) else "text")) == "json":
                out.write(indented_json(findings) + "\n")
            else:
                print_output(console(out), findings)
    if output != STDIN:
        click.echo(summary(findings), err=True)
    if stopped:
        raise click.ClickException(stopped)
