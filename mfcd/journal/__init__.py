"""One store, one ledger and one `tell`, under both studies and optimisations. Internal."""

from mfcd.journal.client import Client, journal_of, plan_limits
from mfcd.journal.encoding import Record
from mfcd.journal.journal import Journal
from mfcd.journal.ledger import Ledger
from mfcd.journal.records import Entry, Request
from mfcd.journal.store import Store
from mfcd.journal.terms import Results, Rows, Terms

__all__ = [
    "Client",
    "Entry",
    "Journal",
    "Ledger",
    "Record",
    "Request",
    "Results",
    "Rows",
    "Store",
    "Terms",
    "journal_of",
    "plan_limits",
]
