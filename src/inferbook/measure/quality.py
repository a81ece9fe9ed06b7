"""Ask a quality workload's items, go on where an interrupted run left off, and grade the answers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inferbook.clients.inspect import Answer, Inspect, Sitting, read_answers
from inferbook.hardware.nvml import Card
from inferbook.hardware.telemetry import Sampler
from inferbook.measure.endpoint import Endpoint, ServerFailed, Tick
from inferbook.measure.testbed import Measurement, add_readings, observing
from inferbook.spec import tasks
from inferbook.spec.quality import Quality
from inferbook.spec.quality_entry import ItemSource
from inferbook.spec.questions import Question
from inferbook.spec.tasks import tool_calls
from inferbook.store.records import Grade, Item, Scores
from inferbook.store.scrub import safe

_CUT_SHORT = ("max_tokens", "model_length")
_SLOWEST_TOK_S = 5  # of one output. Answers are not streamed, so a running server is silent until one is whole


def grade(answer: Answer, question: Question | None) -> Item:
    """Return an answer's record. Without a question, it is that of an Inspect task, which has scored it."""
    outcome: Grade
    if answer.error is not None:
        outcome = "failed"
    elif answer.stop_reason in _CUT_SHORT:
        outcome = "truncated"
    elif not answer.output.strip() and not answer.calls:
        outcome = "empty"
    else:
        outcome = "correct" if _is_correct(answer, question) else "wrong"
    counts = answer.model_dump(include={"id", "input_tokens", "output_tokens", "reasoning_tokens", "stop_reason"})
    return Item(**counts, outcome=outcome, score=float(outcome == "correct"))


def _is_correct(answer: Answer, question: Question | None) -> bool:
    if question is None:
        return bool(answer.correct)
    if question.scorer == tool_calls.SCORER:
        return tool_calls.accepts(question, answer.calls)
    return question.accepts(answer.output)


def _duration_s(answers: Iterable[Answer]) -> float:
    """Return the seconds from the first request to the last answer, summed over the interrupted parts of a run."""
    seconds: dict[str, float] = {}
    for answer in answers:
        seconds[answer.sitting] = max(seconds.get(answer.sitting, 0), answer.ended_s - answer.began_s)
    return sum(seconds.values())


def _without_quotations(error: str) -> str:
    """Return the kind of an error in our own words. A server's or a library's may quote a prompt or an output."""
    if "context length" in error or "context size" in error:
        return "a prompt and `max_tokens` together exceed the maximum context length."
    kind = re.search(r"Error code: \d{3}|Connection error|^[A-Za-z]{1,40}Error", error)
    return f"{kind[0] if kind else 'an error'}. Its text may quote your items, so only `keep_outputs: true` keeps it."


@dataclass(frozen=True)
class QualityRun:
    """One run of a quality workload on a server that is up."""

    workload: Quality
    source: ItemSource
    server: Endpoint
    gpus: Sequence[Card]
    power_cap_w: int | None
    folder: Path  # for temporary files
    answers_file: Path  # it outlives an interruption
    tick: Tick

    def measure(self) -> Measurement:
        """Return the graded items. If the server is lost, the run fails, and its answers wait for the next try."""
        measurement = Measurement()
        try:
            self.server.require_completion(self.tick)
            self._ask(measurement)
        except ServerFailed as failure:
            return Measurement(counters=measurement.counters, error=str(failure), server_survived=False)
        return measurement

    def _questions(self) -> dict[str, Question]:
        if self.source.inspect_task:
            return {}
        questions = self.source.questions or tasks.generate(self.workload)
        return {str(position): question for position, question in enumerate(questions, 1)}

    def _keep_finished(self) -> list[Answer]:
        """Return the answers of an interrupted run. Failures are dropped, since the interruption may be their cause."""
        finished = [answer for answer in read_answers(self.answers_file) if answer.error is None]
        self.answers_file.parent.mkdir(parents=True, exist_ok=True)
        with self.answers_file.open("a", encoding="utf-8") as file:
            file.write("\n")  # ends a line that the interruption cut short
        return finished

    def _ask(self, measurement: Measurement) -> None:
        server = self.server
        questions = self._questions()
        earlier = self._keep_finished()
        client = Inspect(self.workload, self.source, self.folder, self.answers_file)
        pause_s = 0 if server.started_here else self.workload.max_tokens / _SLOWEST_TOK_S
        with observing(measurement, server, self.gpus, self.power_cap_w, client.process.cpu_s) as sampler:
            sitting = client.ask(
                questions,
                [answer.id for answer in earlier],
                url=server.url,
                model=server.model,
                api_key=server.api_key,
                wait=lambda done: server.watch(done, self.tick, client.process.progress, pause_s),
            )
        new = [answer for answer in read_answers(self.answers_file) if answer.sitting == sitting.id]
        answers = {answer.id: answer for answer in earlier + new}
        complete = sitting.item_ids is not None and answers.keys() >= set(sitting.item_ids)
        if not complete or any(answer.error is not None for answer in new):
            server.require_completion(self.tick)
        if not complete:
            measurement.error = f"The load client failed: {self._shown(sitting.failure or 'it left items out.')}"
            measurement.log = sitting.log if self.workload.task else ""
            return
        self._add_items(measurement, sitting, answers, questions)
        if new and not earlier:
            self._add_readings(measurement, sampler, new)

    def _add_items(
        self, measurement: Measurement, sitting: Sitting, by_id: Mapping[str, Answer], questions: Mapping[str, Question]
    ) -> None:
        answers = [by_id[name] for name in sitting.item_ids or ()]
        measurement.items = [grade(answer, questions.get(answer.id)) for answer in answers]
        resumed = sum(answer.sitting != sitting.id for answer in answers)
        measurement.scores = Scores.of(measurement.items, _duration_s(answers), resumed)
        measurement.summary = measurement.scores.summary()
        errors = [answer.error for answer in answers if answer.error is not None]
        if errors:
            measurement.error = f"First error: {self._shown(errors[0])}"
        if self.source.keep_outputs:
            measurement.outputs = [
                {"outcome": item.outcome, **answer.model_dump(include={"id", "output", "calls", "error"})}
                for answer, item in zip(answers, measurement.items, strict=True)
            ]

    def _add_readings(self, measurement: Measurement, sampler: Sampler, answers: Sequence[Answer]) -> None:
        """Only for a run in one piece: the readings of an interrupted one are lost."""
        add_readings(measurement, sampler, len(self.gpus), answers[0].began_s, _duration_s(answers))

    def _shown(self, error: str) -> str:
        """Return an error as it may be stored."""
        return " ".join(safe(error).split())[:500] if self.workload.task else _without_quotations(error)
