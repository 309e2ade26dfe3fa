"""The page's routes. Each view is a frame that loads at once, and a part that waits for the searches."""

import io
import logging
import shlex
from typing import Any, TypeVar

from flask import Blueprint, Flask, Response, abort, current_app, render_template, request, send_file
from jinja2 import StrictUndefined
from pydantic import BaseModel, Field, ValidationError, field_validator
from werkzeug.exceptions import HTTPException

from searchfit.report.names import PLAIN, label
from searchfit.review.changes import YOURS, find_changes
from searchfit.review.comparing import side_by_side, titled
from searchfit.review.exports import EXPORTS
from searchfit.review.grades import SCALE
from searchfit.review.sampling import DEPTH
from searchfit.review.session import Session
from searchfit.run_folder import PAGE
from searchfit_core.errors import SearchfitError
from searchfit_core.redaction import redact
from searchfit_core.search.decision import FEWEST_QUERIES

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=BaseModel)

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
VIEWS = {"compare": "Compare", "changes": "What changed", "grade": "Grade"}
LONGEST_QUERY = 10_000

routes = Blueprint("review", __name__)


class Asked(BaseModel):
    q: str = Field("", max_length=LONGEST_QUERY)

    @field_validator("q")
    @classmethod
    def _trimmed(cls, text: str) -> str:
        return " ".join(text.split())


class Compared(Asked):
    before: str | None = None
    after: str | None = None
    before_weight: float | None = Field(None, ge=0, le=1)
    after_weight: float | None = Field(None, ge=0, le=1)


class Graded(Asked):
    q: str = Field(pattern=r"\S", max_length=LONGEST_QUERY)
    id: str
    grade: int | None = Field(ge=0, lt=len(SCALE), strict=True)


def build(session: Session) -> Flask:
    app = Flask("searchfit.review")
    # Under any other name, this port is being reached by a site that has pointed its own name at it.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=2**20, SESSION=session)
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.globals.update(
        label=label, plain=PLAIN, scale=SCALE, depth=DEPTH, fewest=FEWEST_QUERIES, views=VIEWS
    )
    app.register_blueprint(routes)
    return app


def _session() -> Session:
    return current_app.config["SESSION"]


def _given(kind: type[M]) -> M:
    try:
        return kind.model_validate(request.get_json() if request.method == "POST" else request.args.to_dict())
    except ValidationError as error:
        fault = error.errors()[0]
        raise SearchfitError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None


@routes.before_app_request
def _refuse_other_sites() -> None:
    """Another site may link to a view, which holds none of the user's text, and may do nothing else."""
    own = request.host_url.rstrip("/")
    foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
    linked = request.endpoint == "review.view" and request.headers.get("Sec-Fetch-Dest") == "document"
    if (foreign and not linked) or request.headers.get("Origin", own) != own:
        abort(403, "Only the review page itself may ask for this.")


@routes.after_app_request
def _confine(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Content-Security-Policy", POLICY)
    return response


@routes.app_errorhandler(Exception)
def _explain(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        text, status = error.description or error.name, error.code
    elif isinstance(error, SearchfitError | OSError):
        text, status = str(error), 400 if isinstance(error, SearchfitError) else 500
    else:
        logger.error("The review page met %r.", error, exc_info=error)
        text, status = f"Something went wrong: {error!r}", 500
    return Response(redact(text), status, mimetype="text/plain")


@routes.get("/", defaults={"name": "compare"})
@routes.get("/<any(changes, grade):name>")
def view(name: str) -> str:
    session = _session()
    return render_template(
        f"{name}.html",
        view=name,
        run=session.folder.path.resolve().name,
        searches=session.searches,
        has_report=(session.folder / PAGE).is_file(),
    )


@routes.get("/report")
def report() -> Response:
    response = send_file((_session().folder / PAGE).resolve())
    response.headers["Content-Security-Policy"] = "sandbox; frame-ancestors 'none'"
    return response


@routes.get("/progress")
def progress() -> dict[str, Any]:
    return {"steps": [vars(step) for step in list(_session().steps)]}


@routes.get("/parts/compare")
def compare() -> str:
    session, given = _session(), _given(Compared)
    with session.working():
        if not given.q:
            return render_template("parts/start.html", queries=session.suggestions(), known=session.known)
        searches, known = session.searches, session.known
        pair = (
            searches.choose(given.before or searches.before, given.before_weight),
            searches.choose(given.after or searches.after, given.after_weight),
        )
        sides = side_by_side(given.q, pair, searches, session.documents)
        grades = {key: (one, known.graded_by) for key, one in known.qrels.get(given.q, {}).items()}
        grades |= {key: (one, YOURS) for key, one in session.grading.grades(given.q).items()}
    return render_template("parts/hits.html", query=given.q, sides=sides, grades=grades)


@routes.get("/parts/document")
def document() -> str:
    session, key = _session(), request.args.get("id", "")
    with session.working():
        found = session.documents.passages([key])
        queries = session.documents.queries(found["id"])
        expansion = session.searches.local.expansion
    if found.empty:
        abort(404, f"This run has no document '{key}', and so no queries for it.")
    passages = [
        {
            "text": titled(one.text, [one.title])[1],
            "queries": queries[queries["passage_id"] == one.id].sort_values("reason").to_dict("records"),
            "indexed": expansion.queries.get(one.text, ()) if expansion else (),
        }
        for one in found.itertuples()
    ]
    return render_template("parts/document.html", id=key, title=found["title"].iloc[0], passages=passages)


@routes.get("/parts/changes")
def changes() -> str:
    session = _session()
    queries = session.finish_survey()
    with session.working():
        yours = session.grading.complete(session.grading.book())
        found = find_changes(session.survey, queries, session.known, yours)
    return render_template("parts/changes.html", changes=found, real=session.grading.real)


@routes.get("/parts/grade")
def grade() -> str:
    session, given = _session(), _given(Asked)
    session.finish_survey()
    with session.working():
        book = session.grading.book()
        query = given.q or session.grading.next_query(book)
        cards = session.grading.cards(book, query) if query else []
        return render_template("parts/cards.html", query=query, cards=cards, **_standing(session))


@routes.post("/grades")
def save_grade() -> str:
    session, given = _session(), _given(Graded)
    with session.working():
        session.grading.grade(given.q, given.id, given.grade)
        return render_template("parts/tally.html", **_standing(session))


@routes.post("/skips")
def save_skip() -> str:
    session, given = _session(), _given(Asked)
    with session.working():
        session.grading.skip(given.q)
    return ""


@routes.get("/exports/<name>")
def export(name: str) -> Response:
    session = _session()
    if name not in EXPORTS:
        abort(404, f"Grades are exported as {', '.join(EXPORTS)}.")
    with session.working():
        content = EXPORTS[name][1](session.grading.book().qrels())
    return send_file(io.BytesIO(content), as_attachment=True, download_name=name)


def _standing(session: Session) -> dict[str, Any]:
    book = session.grading.book()
    return {
        "tally": session.grading.tally(book),
        "book": book,
        "complete": session.grading.complete(book),
        "survey": session.survey,
        "exports": EXPORTS,
        "arguments": shlex.quote(str(session.folder.path))
        + (" --url URL" if session.searches.has_cluster else ""),
    }
