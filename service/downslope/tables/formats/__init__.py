"""One reader for each format of file. Each returns a `Grid`.

detection         what a file is, and how to unpack it
text              any text file as lines of UTF-8
delimited         CSV and the like, with the help of `dialect`, `survey` and `blocks`
json_files, npy   JSON and NumPy files
frames            typed columns, from `parquet`, `pandas_frames` or any source of Arrow arrays
workbook          spreadsheets, which `workbook_process` parses
arrow             conversions between Arrow and numpy

A block is about a megabyte of a file's bytes, and a batch is a bounded number of rows or values.
"""
