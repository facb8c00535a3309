"""The metadata that every table joins, and shorthand for declaring columns and indexes."""

from typing import Any

from sqlalchemy import Column, Index, MetaData, Text, text

metadata = MetaData()

# Compared byte by byte, so that order and paging agree on both databases.
Id = Text().with_variant(Text(collation="C"), "postgresql")


def key(name: str, kind: Any = Id) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where))
