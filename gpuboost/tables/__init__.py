"""Turns the tables that users pass into batches of numbers and category codes.

`opening` wraps X in a `Source`. In training, `inference` decides how each column is read, and
records that in a `Schema` of `Field`s. From then on the schema encodes any source as `Batch`es.

An *input* is one encoded column of a batch. A table's column may give several: a date gives its
instant, month, day, weekday and hour. A *level* is one value of a category, and its *code* is its
number. *Terms* are a text's tokens, or a vector's components, as small whole numbers in CSR form.
"""
