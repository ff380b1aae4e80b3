"""Index two tenants' documents, and answer a question from those of one tenant."""

from tempfile import TemporaryDirectory

from gatekeeper import Document, Gatekeeper

with TemporaryDirectory() as index_directory:
    keeper = Gatekeeper(index_directory)
    keeper.add(
        [
            Document("a-faq", "Firmware 7.2 fixes BGP flaps.", metadata={"tenant": "a"}),
            Document("b-faq", "Firmware 9.0 fixes BGP flaps.", metadata={"tenant": "b"}),
        ]
    )
    answer = keeper.ask("Which firmware fixes BGP flaps?", where={"tenant": "a"})
    print(answer.text)
    for citation in answer.citations:
        print(f"[{citation.label}] {citation.source}, {citation.location}")
