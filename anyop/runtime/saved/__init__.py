"""Saved models: `Model.save` and `restore`.

A file has two parts. The *lasting* part is the source graph, its weights and the options of
`compile`. Every later release reads it, so its encoding may be added to but never changed. The
*compiled* part is the optimised graph, the plans, their machine code and the packed weights. Only
the build of anyop that wrote it reads it, so it follows the code wherever that goes.

| Module | Job |
|---|---|
| `container` | The bytes: named documents, mapped arrays and checksums |
| `values`, `graphs` | Objects as JSON |
| `saving` | What goes into each document |
| `restoring` | `restore`, which imports as little as it can |
| `shortcut` | Runs stored plans without the graph |
| `rebuilding` | Makes the whole `Model` again |
"""

#: `restore` takes any name. What also opens other models restores only a file with this suffix.
SUFFIX = ".anyop"
