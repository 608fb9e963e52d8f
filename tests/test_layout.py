"""A module whose name begins with _ is imported only from its own folder and those below it."""

import grimp

PACKAGES = ("analysis", "experiments", "modeling")


def trespasses(graph):
    return [
        f"{importer} imports {module}"
        for module in sorted(graph.modules)
        for folder, private, _ in [module.rpartition("._")]
        for importer in sorted(graph.find_modules_that_directly_import(module))
        if private and not f"{importer}.".startswith(f"{folder}.")
    ]


def test_no_private_module_is_imported_from_outside_its_folder():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    assert trespasses(graph) == []
    graph.add_import(importer="analysis.curves", imported="analysis.bayes._ttest")
    assert trespasses(graph) == ["analysis.curves imports analysis.bayes._ttest"]
