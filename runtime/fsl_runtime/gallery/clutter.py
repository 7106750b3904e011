"""For each shot, its typical score with the other things in its photo. Nothing else of those things is kept.

The table exists once a shot has such a score. Its triggers hold for every writer: the score goes with its vectors.
"""

import sqlite3

from fsl_runtime.gallery.database import has_table

SCHEMA = (
    "CREATE TABLE clutter (shot TEXT PRIMARY KEY, score REAL NOT NULL)",
    "CREATE INDEX clutter_by_score ON clutter (score)",
    "CREATE TRIGGER clutter_on_delete AFTER DELETE ON shots BEGIN DELETE FROM clutter WHERE shot = old.id; END",
    "CREATE TRIGGER clutter_on_update AFTER UPDATE OF vectors ON shots"
    " BEGIN DELETE FROM clutter WHERE shot = old.id; END",
)


def store(sql: sqlite3.Connection, shot_id: str, score: float) -> None:
    for statement in () if has_table(sql, "clutter") else SCHEMA:
        sql.execute(statement)
    sql.execute("REPLACE INTO clutter VALUES (?, ?)", [shot_id, score])


def score_of(sql: sqlite3.Connection, shot_id: str) -> float | None:
    row = has_table(sql, "clutter") and sql.execute("SELECT score FROM clutter WHERE shot = ?", [shot_id]).fetchone()
    return row[0] if row else None


def highest(sql: sqlite3.Connection) -> float:
    """-1 if no shot has a score."""
    query = "SELECT coalesce(max(score), -1) FROM clutter WHERE score > -1 AND score < 1"
    return sql.execute(query).fetchone()[0] if has_table(sql, "clutter") else -1.0
