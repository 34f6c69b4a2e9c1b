"""Runs the scripts of `everyday.py` with deltalake and with Weir, and changes only the import."""

import inspect
import types
import warnings
from pathlib import Path

import deltalake
import everyday
from support import TableTest, rows_of

import weir


def with_weir(module):
    changed = types.ModuleType(f"{module.__name__}_with_weir")
    text = Path(module.__file__).read_text().replace("from deltalake", "from weir")
    exec(compile(text, module.__file__, "exec"), changed.__dict__)  # noqa: S102
    return changed


WITH_WEIR = with_weir(everyday)


class SameScripts(TableTest):
    maxDiff = None

    def compare(self, name):
        # deltalake warns of its own default engine.
        self.enterContext(warnings.catch_warnings(action="ignore", category=DeprecationWarning))
        theirs, ours = str(self.folder / "deltalake"), str(self.folder / "weir")
        expected = list(getattr(everyday, name)(theirs))
        self.assertEqual(list(getattr(WITH_WEIR, name)(ours)), expected)
        # Each library reads the table that the other has left.
        rows = rows_of(deltalake.DeltaTable(theirs).to_pyarrow_table())
        self.assertEqual(rows_of(deltalake.DeltaTable(ours).to_pyarrow_table()), rows)
        self.assertEqual(rows_of(weir.DeltaTable(theirs).to_pyarrow_table()), rows)


for name, script in vars(everyday).items():
    if inspect.isgeneratorfunction(script):
        setattr(SameScripts, f"test_{name}", lambda self, name=name: self.compare(name))


class Names(TableTest):
    def assert_has_or_refuses(self, ours, names):
        for name in names:
            with self.subTest(name):
                try:
                    getattr(ours, name)
                except weir.UnsupportedError as error:
                    self.assertIn(name, str(error))

    def test_each_name_of_deltalake_is_there_or_is_refused_by_name(self):
        table = self.table(id=[1])
        theirs = deltalake.DeltaTable(self.path)
        self.assert_has_or_refuses(weir, deltalake.__all__)
        for ours, other in (
            (table, theirs),
            (table.alter, theirs.alter),
            (table.optimize, theirs.optimize),
        ):
            self.assert_has_or_refuses(ours, [name for name in dir(type(other)) if name[0] != "_"])

    def test_arguments_have_deltalakes_names_and_order(self):
        pairs = [
            (weir.write_deltalake, deltalake.write_deltalake),
            (weir.DeltaTable, deltalake.DeltaTable),
        ]
        classes = [
            (weir.DeltaTable, deltalake.DeltaTable),
            (weir.TableMerger, deltalake.table.TableMerger),
            (weir.upkeep.TableOptimizer, deltalake.table.TableOptimizer),
        ]
        for ours, theirs in classes:
            shared = [
                name
                for name in dir(ours)
                if name[0] != "_" and inspect.isroutine(getattr(theirs, name, None))
            ]
            pairs += [(getattr(ours, name), getattr(theirs, name)) for name in shared]
        for ours, theirs in pairs:
            own, other = (inspect.signature(side).parameters.values() for side in (ours, theirs))
            positional = [
                [one.name for one in side if one.kind == one.POSITIONAL_OR_KEYWORD]
                for side in (own, other)
            ]
            named = {one.name for one in other if one.kind == one.KEYWORD_ONLY}
            with self.subTest(ours.__qualname__):
                self.assertEqual(positional[0][: len(positional[1])], positional[1])
                self.assertLessEqual(
                    named - {"post_commithook_properties"}, {one.name for one in own}
                )
