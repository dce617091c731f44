"""Layouts of arrays that are not read, and would pass for no table or for the wrong one."""

from lmsstream.errors import DataError
from lmsstream.sources.foreign import read_by_others
from lmsstream.sources.stored.store import Catalogue, text_of

_MATLAB_CONTAINERS = ("struct", "cell")


def refuse_sparse_anndata(catalogue: Catalogue, name: str, form: str) -> None:
    """Without its matrix, the notes on its cells or genes would be taken for the table."""
    if "X/indptr" in catalogue.arrays and {"obs", "var"} <= {*catalogue.groups, *catalogue.arrays}:
        load = "read_zarr" if form == "Zarr" else "read_h5ad"
        python = f"anndata; coreset = lmsstream.compress(anndata.{load}({{path}}).X[:, :5000])"
        error = read_by_others(name, "AnnData with a sparse matrix", python)
        advice = "That takes the first 5,000 columns, which is the limit. Choose a dense array"
        raise DataError(f"{error}\n{advice}, such as obsm/X_pca, or the group obs, with `dataset`.")


def refuse_matlab_containers(catalogue: Catalogue, name: str) -> None:
    """The arrays in an array of structs or cells are reached only through references."""
    for path, array in catalogue.arrays.items():
        owners = array.attrs, catalogue.groups.get(array.group, {})
        classes = [text_of(attrs.get("MATLAB_class", "")) for attrs in owners]
        if array.dtype.hasobject and any(own in _MATLAB_CONTAINERS for own in classes):
            python = (
                f"h5py; file = h5py.File({{path}}); coreset = "
                f"lmsstream.compress([file[own][()].T for own in file[{path!r}][()].flat])"
            )
            raise read_by_others(name, "a MATLAB file of struct or cell arrays", python)
        if "MATLAB_object_decode" in array.attrs:
            raise DataError(
                f"{path} in {name} is a MATLAB {classes[0]}, and is not read. In MATLAB, save it "
                "by parquetwrite or writetable."
            )
