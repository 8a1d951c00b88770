package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"golang.org/x/sync/errgroup"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store/objects"
)

func folderAt(t *testing.T, dir string) objects.Store {
	t.Helper()
	folder, err := objects.Open("file://" + dir)
	must(t, err)
	return folder
}

// useFolder starts s as a server would with --objects file://dir, or without the flag if dir is empty.
func useFolder(t *testing.T, s *Store, dir string) error {
	config := ObjectsConfig{Warn: func(message string, _ ...any) { t.Log(message) }}
	if dir != "" {
		config.Store = folderAt(t, dir)
	}
	return s.UseObjects(t.Context(), config)
}

func openWithFolder(t *testing.T, location, dir string) *Store {
	t.Helper()
	s := openAt(t, location)
	must(t, useFolder(t, s, dir))
	return s
}

// countObjects counts the files in a folder, other than stamps.
func countObjects(t *testing.T, dir string) (count int) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != "stamp" {
			count++
		}
		return err
	}))
	return count
}

func wantObjects(t *testing.T, dir string, want int) {
	t.Helper()
	if got := countObjects(t, dir); got != want {
		t.Errorf("the object store has %d objects, want %d", got, want)
	}
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// storedRun is a run that has ended, with an artifact and with two segments that share an object.
type storedRun struct {
	id       int64
	key      string
	ref      string
	artifact string
}

// objectsOfARun is how many objects addStoredRun puts.
const objectsOfARun = 2

func addStoredRun(t *testing.T, s *Store, artifact string) storedRun {
	t.Helper()
	run := &Run{Kind: spec.KindCommand, State: spec.Succeeded}
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.AddRun(run) }))
	key, err := s.PutObject(t.Context(), run.ID, []byte("firstsecond"))
	must(t, err)
	stored := storedRun{id: run.ID, key: key, artifact: artifact}
	must(t, s.PutBlobFor(t.Context(), strings.NewReader(artifact), func(tx *Tx, b spec.Blob) error {
		stored.ref = b.Ref
		segments := []segment{{RunID: run.ID, FirstSeq: 1, Object: key, Size: 5}, {RunID: run.ID, FirstSeq: 2, Object: key, ObjectOffset: 5, Size: 6}}
		if err := insert(tx, segments); err != nil {
			return err
		}
		return tx.SaveArtifact(run.ID, spec.Artifact{Name: "file", Ref: b.Ref, Size: b.Size}, 0, nil)
	}))
	return stored
}

func readBlob(t *testing.T, s *Store, ref string) string {
	t.Helper()
	reader, err := s.OpenBlob(t.Context(), ref)
	must(t, err)
	content, err := io.ReadAll(reader)
	must(t, err)
	return string(content)
}

func (r storedRun) wantReadable(t *testing.T, s *Store) {
	t.Helper()
	if got := readBlob(t, s, r.ref); got != r.artifact {
		t.Errorf("the artifact of run %d is %q, want %q", r.id, got, r.artifact)
	}
	got, err := s.ReadObject(t.Context(), r.key, 5, 6)
	if err != nil || string(got) != "second" {
		t.Errorf("the second segment of run %d is %q (%v)", r.id, got, err)
	}
}

func tidyAndSweep(t *testing.T, s *Store) {
	t.Helper()
	must(t, s.Tidy(t.Context()))
	must(t, s.SweepObjects(t.Context()))
}

func deleteAndSweep(t *testing.T, s *Store, run storedRun) {
	t.Helper()
	must(t, s.DeleteRun(t.Context(), run.id, allowAny))
	tidyAndSweep(t, s)
}

// endGraces makes every discard due.
func endGraces(t *testing.T, s *Store) {
	t.Helper()
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.db.Exec("UPDATE object_discards SET due_at = -due_at").Error }))
}

func TestBlobsGoToTheObjectStoreAndOlderOnesStayReadable(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		old, err := openAt(t, location).PutBlob(t.Context(), strings.NewReader("old"))
		must(t, err)
		dir := t.TempDir()
		s := openWithFolder(t, location, dir)
		const chunks = chunksInFlight + 3
		content := make([]byte, (chunks-1)*blobChunkBytes+17)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)

		broken := errors.New("broken off")
		_, err = s.PutBlob(t.Context(), io.MultiReader(bytes.NewReader(content[:2*blobChunkBytes]), iotest.ErrReader(broken)))
		if !errors.Is(err, broken) {
			t.Errorf("a broken upload gave %v", err)
		}
		var stored spec.Blob
		for range 2 {
			stored, err = s.PutBlob(t.Context(), bytes.NewReader(content))
			must(t, err)
		}
		empty, err := s.PutBlob(t.Context(), strings.NewReader(""))
		must(t, err)
		tidyAndSweep(t, s)

		wantObjects(t, dir, chunks)
		if got := countRows(t, s, "blob_chunks"); got != 1 {
			t.Errorf("the database has %d chunks, want only the old one", got)
		}
		for ref, want := range map[string]string{old.Ref: "old", stored.Ref: string(content), empty.Ref: ""} {
			if got := readBlob(t, s, ref); got != want {
				t.Errorf("read %d bytes that differ from the %d stored", len(got), len(want))
			}
		}
	})
}

func TestDeletingARunFreesOnlyItsObjectsAndItsOrphans(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		dir := t.TempDir()
		s := openWithFolder(t, location, dir)
		doomed := addStoredRun(t, s, "doomed")
		spared := addStoredRun(t, s, "spared")
		_, err := s.PutObject(t.Context(), doomed.id, []byte("never committed"))
		must(t, err)
		deleteAndSweep(t, s, doomed)
		wantObjects(t, dir, objectsOfARun)

		_, err = s.PutObject(t.Context(), doomed.id, []byte("put during the deletion"))
		must(t, err)
		endGraces(t, s)
		tidyAndSweep(t, s)
		wantObjects(t, dir, objectsOfARun)
		spared.wantReadable(t, s)
		if got := countRows(t, s, "object_discards"); got != 0 {
			t.Errorf("%d discards are left", got)
		}
	})
}

func TestADiscardOutlastsAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		dir := filepath.Join(t.TempDir(), "objects")
		s := openWithFolder(t, location, dir)
		run := addStoredRun(t, s, "file")
		must(t, s.WriteOutput(t.Context(), run.id, func(tx *Tx) error { return tx.DiscardObject(run.key) }))
		tidyAndSweep(t, s)
		run.wantReadable(t, s) // a reader may still hold the key
		endGraces(t, s)

		must(t, os.Rename(dir, dir+"-away"))
		_, putErr := s.PutObject(t.Context(), run.id, []byte("more"))
		_, readErr := s.ReadObject(t.Context(), run.key, 0, 1)
		_, openErr := s.OpenBlob(t.Context(), run.ref)
		for call, err := range map[string]error{"put": putErr, "read": readErr, "open": openErr, "sweep": s.SweepObjects(t.Context())} {
			if !errors.Is(err, ErrObjectsAway) || !IsTransient(err) || IsAway(err) {
				t.Errorf("during the outage, %s gave %v", call, err)
			}
		}
		must(t, os.Rename(dir+"-away", dir))

		restarted := openWithFolder(t, location, dir)
		tidyAndSweep(t, restarted)
		_, err := restarted.ReadObject(t.Context(), run.key, 0, 1)
		if !errors.Is(err, ErrObjectMissing) || IsTransient(err) {
			t.Errorf("reading the discarded object gave %v", err)
		}
	})
}

func TestALocationThatLacksTheObjectsIsRefused(t *testing.T) {
	t.Parallel()
	location := testdb.SQLite(t)
	dir := filepath.Join(t.TempDir(), "objects")
	// While nothing is stored, any location will do, or none.
	openWithFolder(t, location, t.TempDir())
	openWithFolder(t, location, "")
	run := addStoredRun(t, openWithFolder(t, location, dir), "file")
	stale := t.TempDir()
	must(t, os.CopyFS(stale, os.DirFS(dir)))
	openWithFolder(t, location, dir)
	openWithFolder(t, location, dir)

	wantRefusal(t, useFolder(t, openAt(t, location), ""), "keeps logs and files in file://"+dir)
	wantRefusal(t, useFolder(t, openAt(t, location), t.TempDir()), "does not have this database's objects")
	wantRefusal(t, useFolder(t, openAt(t, location), stale), "copy it again")

	must(t, os.Rename(dir, dir+"-moved"))
	wantRefusal(t, useFolder(t, openAt(t, location), dir), "mount or copy")
	s := openWithFolder(t, location, dir+"-moved")
	run.wantReadable(t, s)
	deleteAndSweep(t, s, run)
	wantObjects(t, dir+"-moved", 0)
}

func TestAFileWhoseObjectsWereLostCanBeUploadedAgain(t *testing.T) {
	t.Parallel()
	location := testdb.SQLite(t)
	run := addStoredRun(t, openWithFolder(t, location, t.TempDir()), "file")
	s := openAt(t, location)
	must(t, s.UseObjects(t.Context(), ObjectsConfig{Store: folderAt(t, t.TempDir()), Lost: true}))
	if _, err := s.OpenBlob(t.Context(), run.ref); !errors.Is(err, ErrObjectMissing) {
		t.Errorf("opening the lost file gave %v", err)
	}
	_, err := s.PutBlob(t.Context(), strings.NewReader("file"))
	must(t, err)
	tidyAndSweep(t, s)
	if got := readBlob(t, s, run.ref); got != "file" {
		t.Errorf("got %q, want the file", got)
	}
}

func TestTwoClustersInOneLocationLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := openWithFolder(t, testdb.SQLite(t), dir)
	second := openWithFolder(t, testdb.SQLite(t), dir)
	spared := addStoredRun(t, first, "same")
	deleteAndSweep(t, second, addStoredRun(t, second, "same"))
	wantObjects(t, dir, objectsOfARun)
	spared.wantReadable(t, first)
}

func TestServersThatStartTogetherShareOneFolder(t *testing.T) {
	t.Parallel()
	location := testdb.Postgres(t)
	dir := t.TempDir()
	servers := []*Store{openAt(t, location), openAt(t, location), openAt(t, location)}
	var starting errgroup.Group
	for _, s := range servers {
		starting.Go(func() error { return useFolder(t, s, dir) })
	}
	must(t, starting.Wait())
	run := addStoredRun(t, servers[0], "file")
	run.wantReadable(t, servers[1])
	deleteAndSweep(t, servers[2], run)
	wantObjects(t, dir, 0)
}

func TestACopyOfTheDatabaseNeverDeletesTheOriginalsObjects(t *testing.T) {
	t.Parallel()
	for name, copyTo := range map[string]func(t *testing.T, s *Store, path string){
		"a backup without objects": func(t *testing.T, s *Store, path string) { must(t, s.CopyTo(t.Context(), openAt(t, path))) },
		"an older snapshot": func(t *testing.T, s *Store, path string) {
			must(t, s.engine.write.Exec("VACUUM INTO ?", path).Error)
			must(t, s.SweepObjects(t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			original := openWithFolder(t, testdb.SQLite(t), dir)
			earlier := addStoredRun(t, original, "earlier")
			path := testdb.SQLite(t)
			copyTo(t, original, path)
			later := addStoredRun(t, original, "later")

			copied := openWithFolder(t, path, dir)
			earlier.wantReadable(t, copied)
			deleteAndSweep(t, copied, earlier)
			deleteAndSweep(t, copied, addStoredRun(t, copied, "with the id of the later run"))
			wantObjects(t, dir, 2*objectsOfARun)
			earlier.wantReadable(t, original)
			later.wantReadable(t, original)

			deleteAndSweep(t, original, earlier)
			wantObjects(t, dir, objectsOfARun)
		})
	}
}

func TestABackupThatTakesOverFreesItsObjects(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		dir := t.TempDir()
		original := openWithFolder(t, testdb.SQLite(t), dir)
		run := addStoredRun(t, original, "file")
		restored := openAt(t, location)
		must(t, original.CopyTo(t.Context(), restored))
		must(t, original.SweepObjects(t.Context()))
		must(t, restored.TakeOverObjects(t.Context()))
		must(t, useFolder(t, restored, dir))
		deleteAndSweep(t, restored, run)
		wantObjects(t, dir, 0)
	})
}

// interrupted calls a function before each read of anything but a stamp.
type interrupted struct {
	objects.Store
	before func()
}

func (i interrupted) Read(ctx context.Context, key string, offset, size int64) ([]byte, error) {
	if !strings.HasSuffix(key, "/stamp") {
		i.before()
	}
	return i.Store.Read(ctx, key, offset, size)
}

func TestABackupHoldsTheObjectsOfARunThatIsDeletedMeanwhile(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		dir := t.TempDir()
		s := openWithFolder(t, location, dir)
		run := addStoredRun(t, s, "file")
		s.objects = interrupted{s.objects, sync.OnceFunc(func() {
			if err := errors.Join(s.DeleteRun(t.Context(), run.id, allowAny), s.Tidy(t.Context()), s.SweepObjects(t.Context())); err != nil {
				t.Error(err)
			}
		})}
		backup := openAt(t, testdb.SQLite(t))
		must(t, s.CopyWithObjectsTo(t.Context(), backup))
		tidyAndSweep(t, s)
		wantObjects(t, dir, 0)

		must(t, useFolder(t, backup, ""))
		if got := readBlob(t, backup, run.ref); got != "file" {
			t.Errorf("the backup's artifact is %q", got)
		}
		var segments [][]byte
		must(t, backup.engine.read.Table("segments").Where("object = ''").Order("first_seq").Pluck("data", &segments).Error)
		if got := string(bytes.Join(segments, []byte(" "))); got != "first second" {
			t.Errorf("the backup's segments are %q, want first and second", got)
		}
	})
}

func TestALogIsReadFromMemoryOrManyObjectsAtATime(t *testing.T) {
	t.Parallel()
	location := testdb.SQLite(t)
	dir := t.TempDir()
	writer := openWithFolder(t, location, dir)
	run := &Run{Kind: spec.KindCommand, State: spec.Running}
	must(t, writer.Write(t.Context(), func(tx *Tx) error { return tx.AddRun(run) }))
	const want = "abcdefghijklmno"
	for i := range len(want) {
		packed, err := writer.PackSegments(t.Context(), run.ID, 1, []Piece{{Offset: int64(i), Data: []byte{want[i]}}}, nil, nil)
		must(t, err)
		must(t, writer.WriteOutput(t.Context(), run.ID, func(tx *Tx) error { return tx.AddLogs(packed, DefaultRunLogQuota) }))
	}
	wantLog := func(s *Store) {
		t.Helper()
		var got []byte
		for chunk, err := range s.Log(t.Context(), LogFilter{RunID: run.ID, Until: math.MaxInt64}) {
			must(t, err)
			got = append(got, chunk.Data...)
		}
		if string(got) != want {
			t.Errorf("the log is %q, want %q", got, want)
		}
	}

	writer.objects = interrupted{writer.objects, func() { t.Error("the server fetched what it had just written") }}
	wantLog(writer)

	// No read is answered until several are under way.
	reader := openWithFolder(t, location, dir)
	var reads atomic.Int32
	together, release := context.WithTimeout(t.Context(), testenv.Patience)
	defer release()
	reader.objects = interrupted{reader.objects, func() {
		if reads.Add(1) == firstSegmentFetch {
			release()
		}
		<-together.Done()
	}}
	wantLog(reader)
	wantLog(reader)
	if errors.Is(together.Err(), context.DeadlineExceeded) {
		t.Error("the objects were read one at a time")
	}
	if got := int(reads.Load()); got != len(want) {
		t.Errorf("reading the log twice took %d reads, want %d", got, len(want))
	}
}
