"""What the admin process answers about seals."""

from remit.admin import Visit
from remit.client.oversight import Export, Verification, Verified
from remit.errors import RemitError
from remit_audit.bundle import Bundle, export
from remit_audit.verify import trusted_keys, verify
from remit_schemas import topics


def check(asked: Verification, visit: Visit) -> Verified:
    return verify(visit.reader, trusted_keys(visit.settings.seal_public_keys)).view()


def prove(asked: Export, visit: Visit) -> Bundle:
    bundle = export(visit.reader, asked.task_id, asked.content)
    for record in bundle.records if visit.scope else ():
        about = visit.reader.codec.decode(topics.ALL[record.topic], record.value).about
        if about.agent and not visit.scope.items() <= about.scope.items():
            raise RemitError(
                "An earlier task of another scope had this id, and a bundle holds both. Export it "
                "with a credential that has no scope."
            )
    return bundle


ANSWERS = {Verification: check, Export: prove}
