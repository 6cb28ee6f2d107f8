"""Makes private copies of a template.

A copy costs as much as the repository is large, so each is used again: whatever was touched is put back.
Installed files lie under the tree in an overlay. The sources cannot, since renaming a folder fails there.
Where there are no overlays, a tree holds a copy of the install too, and passes from template to template.
"""

import os
import shutil
import stat
import time
from pathlib import Path

from trysquare.errors import DamagedTree
from trysquare.workspace.files import (
    File,
    Stamp,
    differing,
    is_folder,
    must_exist,
    remove,
    scan,
    stamp,
    system,
)
from trysquare.workspace.install import Install
from trysquare.workspace.layer import Folders, Layer
from trysquare.workspace.template import Template
from trysquare.workspace.watch import Watch, effects_of_mmap

_OPAQUE = "user.overlay.opaque"
"""An overlay puts this mark on a folder that was made in the place of an installed one, and hides it."""


class Tree:
    """A tree is a copy of a template, in a folder of its own beside a marker file.

    An agent has no reason to leave its tree, while a cleaner of temporary files takes the marker too.
    That is how files that a cleaner removed are told from files that the agent deleted.
    """

    def __init__(self, template: Template, path: Path, copied: Install | None = None) -> None:
        """`copied` is the install whose files are in the tree itself."""
        self.template = template
        self.path = path
        self.copied = copied
        self._marker = path.with_name("marker")
        self._pristine: dict[str, Stamp] = {}
        self._folders = Folders(path, ())
        self._watch: Watch | None = None
        self._opaque: set[str] = set()
        self._final: dict[str, Stamp] | None = None
        self._touched: set[str] = set()
        self._in_doubt: set[str] = set()
        self.finished_at = self.scan_seconds = 0.0

    @classmethod
    @must_exist()
    def copy(cls, template: Template, path: Path, copied: Install | None = None) -> "Tree":
        tree = cls(template, path, copied)
        path.parent.mkdir(parents=True)
        tree._marker.touch()
        if copied:
            tree._copy_layer(copied)
        tree._lay(template)
        return tree

    @classmethod
    def left_behind(cls, template: Template, path: Path) -> "Tree":
        """Open a tree that a dead launch left behind. Every file in it counts as touched."""
        tree = cls(template, path)
        tree._pristine = dict.fromkeys(template.stamps, (0, 0, 0))
        return tree

    @must_exist()
    def switch(self, template: Template) -> None:
        """Make this clean tree a copy of another template, and keep its installed files."""
        assert self.copied
        own, installed = self.template.stamps.keys() | self.template.removed, self.copied.stamps
        for name in own:
            kept = is_folder(installed, name) and is_folder(self._pristine, name)
            if name in self._pristine and is_folder(installed, name.rpartition("/")[0]) and not kept:
                remove(self.path / name)
        for name in sorted(own & installed.keys()):
            self._restore(name, self.copied)
        self._lay(template)

    def _lay(self, template: Template) -> None:
        """Put the template over the installed files, if the tree has any, and note how all then is."""
        self.template, installed = template, self.copied.stamps if self.copied else {}
        for name in sorted((template.removed | template.stamps.keys()) & installed.keys(), reverse=True):
            if not (is_folder(installed, name) and is_folder(template.stamps, name)):
                remove(self.path / name)
        # The marker is as old as the oldest file, so no cleaner that goes by age takes that file alone.
        times = [layer.oldest_times for layer in (template, self.copied) if layer]
        os.utime(self._marker, ns=(min(time[0] for time in times), min(time[1] for time in times)))
        self._copy_layer(template)
        self._pristine = scan(self.path)
        self._folders = Folders(self.path, self._pristine)
        self._opaque = self._opaque_folders()
        self._watch = Watch(self.path, len(self._pristine))
        if not (self._marker.exists() and self._pristine.keys() >= template.stamps.keys()):
            raise DamagedTree(f"Files were removed while {template.tree} was being copied.")

    def _copy_layer(self, layer: Template | Install) -> None:
        try:
            system("cp", "-a", f"{layer.tree}/.", self.path)
        except OSError:
            layer.check()
            self._marker.lstat()
            raise
        for name in layer.anchored:
            self._restore(name, layer)

    def is_whole(self) -> bool:
        """Say whether this tree, which nobody is using, still has all of its files."""
        return self._marker.exists() and self._folders.are_whole()

    def finish(self, *, again: bool = False) -> dict[str, Stamp]:
        """Return the stamps of all paths, or raise DamagedTree. Nothing may write to the tree after this."""
        if self._final is None or again:
            self.finished_at = time.monotonic()
            with must_exist():
                moves_ctime, moves_atime = effects_of_mmap(self.path.parent.parent)
                stamps = self._watch and self._watch.stamps(self._pristine, self._folders.entries)
                stamps = stamps or scan(self.path, None if moves_ctime else self._in_doubt)
                if not (moves_ctime or moves_atime):
                    self._in_doubt = set(stamps)
                self.scan_seconds = time.monotonic() - self.finished_at
                self._touched = differing(self._pristine, stamps)
                if missing := {name for name in self._touched if name not in stamps}:
                    # A cleaner that has yet to reach the marker is still removing files.
                    if stamps.keys() - scan(self.path).keys():
                        raise DamagedTree(f"Something outside the launch is removing files from {self.path}.")
                    # An agent does not delete the template's file along with its own.
                    for name in missing & self.template.stamps.keys():
                        os.lstat(self.template.tree / name)
                self._marker.lstat()
            self._final = stamps
        return self._final

    def touched(self) -> set[str]:
        """Return the paths that may differ from the template's.

        Where an edit through mmap would leave no stamp, each file that one could have reached is compared.
        """
        stamps = self.finish()
        for name in self._in_doubt - self._touched:
            if stat.S_ISREG(stamps[name][0]) and (file := File.at(self.path, name, stamps)):
                if file.same_as(self.original(name)):
                    # The kernel records an access only while the last one is no later than the last change.
                    path = f"{self.path}/{name}"
                    os.utime(path, ns=(stamps[name][2], os.lstat(path).st_mtime_ns))
                    self._pristine[name] = stamp(os.lstat(path))
                else:
                    self._touched.add(name)
        self._in_doubt = set()
        return self._touched

    def reset(self) -> None:
        touched, final = self.touched(), self.finish()
        self._final = None
        for name in sorted(touched & final.keys(), reverse=True):
            if not (is_folder(final, name) and is_folder(self._pristine, name)):
                remove(self.path / name)
        for name in sorted(touched & self._pristine.keys()):
            self._restore(name, self._layer_of(name))
            self._pristine[name] = stamp((self.path / name).lstat())
        # A folder that was made again can have the same stamp as before.
        for name in self._opaque_folders() ^ self._opaque:
            if name in self._opaque:
                os.setxattr(self.path / name, _OPAQUE, b"y")
            else:
                os.removexattr(self.path / name, _OPAQUE)
        if touched or not effects_of_mmap(self.path.parent.parent)[0]:
            self._watch = Watch(self.path, len(self._pristine))

    def _opaque_folders(self) -> set[str]:
        overlaid = self.template.install and not self.copied
        folders = (name for name in (self._pristine if overlaid else ()) if is_folder(self._pristine, name))
        return {name for name in folders if _OPAQUE in os.listxattr(f"{self.path}/{name}")}

    def original(self, name: str) -> File | None:
        """Return the file as it was lent. A path that `setup` recorded in it points at this copy."""
        return self._moved(name, self._layer_of(name))

    def _layer_of(self, name: str) -> Layer:
        own = name in self.template.stamps or name in self.template.removed
        return self.copied if self.copied and not own else self.template

    def _moved(self, name: str, layer: Layer) -> File | None:
        file = layer.file(name)
        if not (file and name in layer.anchored):
            return file
        with file.open() as stream:
            data, old, new = stream.read(), bytes(layer.built_at), bytes(self.path)
        # A path of another length would break a binary file.
        return File(file.mode, data.replace(old, new)) if len(old) == len(new) or b"\0" not in data else file

    def _restore(self, name: str, layer: Layer) -> None:
        source, path = layer.tree / name, self.path / name
        if is_folder(layer.stamps, name):
            path.mkdir(exist_ok=True)
            path.chmod(stat.S_IMODE(layer.stamps[name][0]) | stat.S_IRWXU)
        elif not (file := self._moved(name, layer)):
            # It is a device, by which an overlay notes that `setup` deleted an installed file.
            system("cp", "-a", source, path)
        elif name in layer.anchored:
            file.put(self.path, name)
            shutil.copystat(source, path, follow_symlinks=False)
        else:
            shutil.copy2(source, path, follow_symlinks=False)
