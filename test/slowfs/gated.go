package slowfs

import "github.com/hanwen/go-fuse/v2/fuse"

// gated holds each request that would be a round trip. Flush is not among them:
// a child that this process forks closes its copies of our files, and waits for it.
type gated struct {
	fuse.RawFileSystem
	f *FS
}

func (g gated) Lookup(cancel <-chan struct{}, h *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if !g.f.pass(h) {
		return fuse.EINTR
	}
	return g.RawFileSystem.Lookup(cancel, h, name, out)
}

func (g gated) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	if !g.f.pass(&in.InHeader) {
		return fuse.EINTR
	}
	return g.RawFileSystem.GetAttr(cancel, in, out)
}

func (g gated) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if !g.f.pass(&in.InHeader) {
		return fuse.EINTR
	}
	return g.RawFileSystem.SetAttr(cancel, in, out)
}

func (g gated) Access(cancel <-chan struct{}, in *fuse.AccessIn) fuse.Status {
	if !g.f.pass(&in.InHeader) {
		return fuse.EINTR
	}
	return g.RawFileSystem.Access(cancel, in)
}

func (g gated) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	if !g.f.pass(&in.InHeader) {
		return fuse.EINTR
	}
	return g.RawFileSystem.Mkdir(cancel, in, name, out)
}

func (g gated) Unlink(cancel <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	if !g.f.pass(h) {
		return fuse.EINTR
	}
	return g.RawFileSystem.Unlink(cancel, h, name)
}

func (g gated) Rename(cancel <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	if !g.f.pass(&in.InHeader) {
		return fuse.EINTR
	}
	return g.RawFileSystem.Rename(cancel, in, from, to)
}

func (g gated) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	if !g.f.pass(&in.InHeader) {
		return fuse.EINTR
	}
	return g.RawFileSystem.Create(cancel, in, name, out)
}

func (g gated) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if !g.f.pass(&in.InHeader) {
		return fuse.EINTR
	}
	return g.RawFileSystem.Open(cancel, in, out)
}

func (g gated) Read(cancel <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	if !g.f.pass(&in.InHeader) {
		return nil, fuse.EINTR
	}
	return g.RawFileSystem.Read(cancel, in, buf)
}

func (g gated) Write(cancel <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	if !g.f.pass(&in.InHeader) {
		return 0, fuse.EINTR
	}
	return g.RawFileSystem.Write(cancel, in, data)
}

func (g gated) Fsync(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	if !g.f.pass(&in.InHeader) {
		return fuse.EINTR
	}
	return g.RawFileSystem.Fsync(cancel, in)
}

func (g gated) OpenDir(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if !g.f.pass(&in.InHeader) {
		return fuse.EINTR
	}
	return g.RawFileSystem.OpenDir(cancel, in, out)
}

func (g gated) ReadDir(cancel <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	if !g.f.pass(&in.InHeader) {
		return fuse.EINTR
	}
	return g.RawFileSystem.ReadDir(cancel, in, out)
}

func (g gated) StatFs(cancel <-chan struct{}, h *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	if !g.f.pass(h) {
		return fuse.EINTR
	}
	return g.RawFileSystem.StatFs(cancel, h, out)
}
