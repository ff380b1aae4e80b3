"""Select the evidence in passages from any retriever, without an index."""

from gatekeeper import gate

passages = [
    "Release 7.1 adds IPv6 prefix delegation. The console signs idle users out.",
    "Firmware 7.2 fixes the BGP flaps seen under heavy load. It also boots faster.",
    "The supplier's liability is limited to twelve months of fees.",
]
context = gate("Which firmware fixes BGP flaps?", passages, budget=200)
print(context.text)
