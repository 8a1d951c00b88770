package keep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ringside/spec"
	"ringside/wire"
)

// transfers is how many files travel at once.
const transfers = 8

// Download fills a file with a blob.
type Download func(context.Context, spec.Path, *os.File) error

// Prepare restores into a work folder the files that earlier attempts kept, on the server and on this node.
// It then records each file's stamp, so that the ranks' changes can be found later.
func (p *Plan) Prepare(ctx context.Context, folder *Folder, overlay []wire.KeptFile, download Download, held *Held) error {
	root, err := os.OpenRoot(folder.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := p.restoreKept(ctx, root, folder, overlay, download); err != nil {
		return err
	}
	if err := p.restoreHeld(root, folder, overlay, held); err != nil {
		return err
	}
	folder.Before = map[string]Stamp{}
	return walk(root, ".", nil, func(name string, info fs.FileInfo) { folder.Before[name] = stampOf(info) })
}

// restoreKept downloads the files that the server has. Only their contents travel side by side. Names change one at
// a time and in order, since two nodes may have used one name for a file and for a folder.
func (p *Plan) restoreKept(ctx context.Context, root *os.Root, folder *Folder, overlay []wire.KeptFile, download Download) error {
	if err := p.downloadAll(ctx, root, overlay, download); err != nil {
		return err
	}
	for _, kept := range overlay {
		if kept.Ref == "" {
			continue
		}
		folder.Downloaded = append(folder.Downloaded, kept.Name)
		if err := p.finish(root, kept); err != nil {
			return fmt.Errorf("%.200q: %w", kept.Name, err)
		}
	}
	return nil
}

// downloadAll makes a plain file of each. That of a link holds the link's target.
func (p *Plan) downloadAll(ctx context.Context, root *os.Root, overlay []wire.KeptFile, download Download) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, kept := range overlay {
		if groupCtx.Err() != nil {
			break
		}
		if kept.Ref == "" {
			// The newest version is held on a node, so don't let the one in the uploaded code stand in for it.
			_ = root.Remove(kept.Name) // most often there is none
			continue
		}
		file, err := p.create(root, kept)
		if err != nil {
			return errors.Join(fmt.Errorf("%.200q: %w", kept.Name, err), group.Wait())
		}
		group.Go(func() error {
			defer file.Close()
			if err := download(groupCtx, kept.Ref, file); err != nil {
				return fmt.Errorf("%.200q: %w", kept.Name, err)
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

func (p *Plan) create(root *os.Root, kept wire.KeptFile) (*os.File, error) {
	if err := p.Owner.makeRoom(root, kept.Name); err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o644)
	if kept.Executable {
		mode = 0o755
	}
	return root.OpenFile(kept.Name, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
}

// finish gives a downloaded file its time and its owner, or turns it into the link that it stands for.
func (p *Plan) finish(root *os.Root, kept wire.KeptFile) error {
	info, err := root.Lstat(kept.Name)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return nil // a later file needed the name for its folder
	}
	if !kept.Link {
		return errors.Join(root.Chtimes(kept.Name, kept.Modified, kept.Modified), p.Owner.own(root, kept.Name))
	}
	if info.Size() > unix.PathMax {
		return fmt.Errorf("a link's target cannot have %d bytes", info.Size())
	}
	target, err := root.ReadFile(kept.Name)
	if err != nil {
		return err
	}
	if err := root.Remove(kept.Name); err != nil {
		return err
	}
	if err := root.Symlink(string(target), kept.Name); err != nil {
		return err
	}
	return p.Owner.own(root, kept.Name)
}

// restoreHeld links in each file that this node holds for the folder, unless the server knows of a newer one.
func (p *Plan) restoreHeld(root *os.Root, folder *Folder, overlay []wire.KeptFile, held *Held) error {
	held.mu.Lock()
	defer held.mu.Unlock()
	store, err := os.OpenRoot(held.Path(p.RunKey))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer store.Close()
	latest := map[string]wire.KeptFile{}
	for _, kept := range overlay {
		latest[kept.Name] = kept
	}
	err = walk(store, folder.HeldAs, nil, func(heldName string, info fs.FileInfo) {
		name := strings.TrimPrefix(heldName, folder.HeldAs+"/")
		if !latest[name].Modified.After(info.ModTime()) {
			folder.Linked = append(folder.Linked, name)
		}
	})
	if err != nil {
		return err
	}
	for _, name := range folder.Linked {
		if err := carry(link, place{store, folder.HeldAs + "/" + name}, place{root, name}, p.Owner); err != nil {
			return err
		}
	}
	return nil
}
