"""What the admin process answers about documents. The gateway has confined each scope."""

from remit.admin import Visit
from remit.client import oversight
from remit.client.views import Page
from remit.documents import files
from remit.errors import RemitError
from remit.limits import storable
from remit_memory.curator import Curator
from remit_memory.library import citation


def ingest(asked: oversight.Ingestion, visit: Visit) -> Page[oversight.Ingested]:
    documents, faulty = {}, []
    for given in asked.documents:
        name = files.name_of(given.name)
        try:
            documents[name] = (
                files.of_passages(name, given.passages, given.media_type, given.media)
                if given.text is None
                else files.of_text(name, given.text)
            )
        except RemitError as error:
            faulty.append(oversight.Ingested(name, "failed", error=str(error)))
    done = Curator(visit, asked.patience).ingest(documents.values(), asked.scope, asked.subject)
    return Page(done + faulty)


def shelf(asked: oversight.Shelf, visit: Visit) -> Page[oversight.DocumentInfo]:
    return Page(
        [
            oversight.DocumentInfo(each.name, dict(each.scope), each.passages, each.model, each.at)
            for each in sorted(Curator(visit).current(), key=lambda version: version.name)
            if asked.scope.items() <= each.scope.items()
        ]
    )


def search(asked: oversight.Search, visit: Visit) -> Page[oversight.Cited]:
    found = []
    for hit in Curator(visit).search(asked.scope, storable(asked.query), asked.limit):
        place = hit.document, hit.passage.heading, hit.passage.page or None
        found.append(oversight.Cited(citation(hit), hit.passage.text, *place))
    return Page(found)


def forget(asked: oversight.Forgetting, visit: Visit) -> Page[str]:
    return Page(Curator(visit, asked.patience).forget(asked.names, asked.scope))


def reindex(asked: oversight.Reindexing, visit: Visit) -> Page[oversight.Ingested]:
    return Page(Curator(visit, asked.patience).reindex())


ANSWERS = {
    oversight.Ingestion: ingest,
    oversight.Shelf: shelf,
    oversight.Search: search,
    oversight.Forgetting: forget,
    oversight.Reindexing: reindex,
}
