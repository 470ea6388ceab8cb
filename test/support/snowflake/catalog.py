"""The account's objects. Each is kept by its container, so a rename or a swap moves no data."""

import datetime
import itertools

from . import text

RELATIONS = ("TABLE", "VIEW", "MATERIALIZED VIEW", "DYNAMIC TABLE", "STREAM")
IN_SCHEMA = (*RELATIONS, "TASK", "PROCEDURE", "FUNCTION", "TAG", "MASKING POLICY", "ROW ACCESS POLICY")
IN_SCHEMA += ("AGGREGATION POLICY", "PROJECTION POLICY", "JOIN POLICY", "TASK GRAPH")
IN_SCHEMA += ("SECRET", "NETWORK RULE", "STAGE", "SEQUENCE", "FILE FORMAT", "EXTERNAL TABLE", "ICEBERG TABLE", "PIPE")
IN_ACCOUNT = ("DATABASE", "WAREHOUSE", "ROLE", "USER", "RESOURCE MONITOR", "INTEGRATION")
ids = itertools.count(1)


def now():
    return datetime.datetime.now(datetime.UTC)


def pattern(kinds):
    return "|".join(sorted(kinds, key=len, reverse=True))


def kind_of(words):
    return " ".join(words.upper().split())


def depth(kind):
    return 1 if kind in IN_ACCOUNT or kind == "DATABASE ROLE" else 2 if kind == "SCHEMA" else 3


def namespace(kind):
    return "TABLE" if kind in (*RELATIONS, "OBJECT") else kind


class Object:
    def __init__(self, kind, name, parent=None, owner=None, **props):
        self.id = next(ids)
        self.kind, self.name, self.parent, self.owner, self.props = kind, name, parent, owner, props
        self.created = self.altered = now()
        self.children = {}
        self.grants = {}  # (privilege, role) to when; a role's holders have USAGE on it
        self.future = {}  # (kind, privilege, role) to when
        self.is_transient = self.is_temporary = False
        self.columns = []  # of (name, DuckDB type)
        self.data = None  # the DuckDB table
        self.ddl = self.query = None  # of a view or a dynamic table
        self.versions = []  # of (when it was replaced, DuckDB table)
        self.tags = {}  # (column or None, tag) to value
        self.masks = {}  # column to (policy, columns)
        self.constraints = set()  # of (aggregation, projection or join policy, column or None), which are only listed
        self.row_policy = None  # (policy, columns)

    @property
    def path(self):
        return (*self.parent.path, self.name) if self.parent else ()

    @property
    def full_name(self):
        return text.shown(*self.path)

    @property
    def lineage(self):
        """Itself, then each container up to the account."""
        return [self, *(self.parent.lineage if self.parent else [])]

    @property
    def retention(self):
        settings = (each.props.get("DATA_RETENTION_TIME_IN_DAYS") for each in self.lineage)
        days = int(next((setting for setting in settings if setting is not None), 1))
        return min(days, 1) if self.is_transient or self.is_temporary else days

    @property
    def exists(self):
        return not self.parent or (self.parent.child(self.kind, self.name) is self and self.parent.exists)

    def child(self, kind, name):
        return self.children.get((namespace(kind), name))

    def attach(self):
        self.parent.children[namespace(self.kind), self.name] = self
        return self

    def detach(self):
        del self.parent.children[namespace(self.kind), self.name]

    def below(self, *kinds):
        found = []
        for child in sorted(self.children.values(), key=lambda each: each.name):
            found += [child] * (not kinds or child.kind in kinds) + child.below(*kinds)
        return found
