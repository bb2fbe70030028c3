package durable

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
)

// A slot file is two equal halves. Each is magic, CRC-32 of the rest,
// generation, length and record, then padding.
const (
	slotMagic  = "postern-slot-v1\n"
	slotHeader = len(slotMagic) + 4 + 8 + 4
	slotBlock  = 4096
)

// Slot stores one record. It overwrites the older half of a preallocated file,
// which costs one data sync and works on a full disk. A torn write fails its
// checksum and leaves the previous record. It is not safe for concurrent use.
type Slot struct {
	dir        *Dir
	name       string
	file       *os.File // nil after a failed resize
	half       int
	generation uint64
	// used is how many bytes of each half may be other than zero.
	used [2]int
}

// CreateSlot makes a slot file that holds record.
func (d *Dir) CreateSlot(name string, record []byte) (*Slot, error) {
	s := &Slot{dir: d, name: name}
	return s, s.Write(record)
}

// OpenSlot opens a slot file and returns its record.
func (d *Dir) OpenSlot(name string) (*Slot, []byte, error) {
	data, err := d.ReadFile(name)
	if err != nil {
		return nil, nil, err
	}
	s := &Slot{dir: d, name: name, half: len(data) / 2}
	record := s.decode(data)
	if s.generation == 0 || len(data)%(2*slotBlock) != 0 {
		return nil, nil, fmt.Errorf("%s is %w", d.Path(name), ErrDamaged)
	}
	if s.file, err = d.Open(name, os.O_WRONLY); err != nil {
		return nil, nil, err
	}
	// A process that was killed may have left the record, or the file's name,
	// unsynced. The next Write would then destroy the only durable half.
	if err := errors.Join(d.disk.Sync(s.file, true), d.Sync()); err != nil {
		return nil, nil, errors.Join(err, s.Close())
	}
	return s, record, nil
}

func (s *Slot) decode(data []byte) (record []byte) {
	for position := range 2 {
		half := data[position*s.half:][:s.half]
		s.used[position] = len(bytes.TrimRight(half, "\x00"))
		generation, candidate := decodeHalf(half)
		if generation > s.generation && generation%2 == uint64(position) {
			s.generation, record = generation, candidate
		}
	}
	return record
}

// SlotRecord returns the record in the bytes of a slot file, or nil if they are damaged.
func SlotRecord(data []byte) []byte { return (&Slot{half: len(data) / 2}).decode(data) }

// Write replaces the record, durably.
func (s *Slot) Write(record []byte) error {
	next := s.generation + 1
	var err error
	if size := slotHeader + len(record); s.file == nil || size > s.half || s.half > 64*max(size, slotBlock) {
		err = s.resize(next, record)
	} else {
		err = s.overwrite(next%2, append(headerOf(next, record), record...))
		if err == nil {
			err = s.dir.disk.Sync(s.file, true)
		}
	}
	if err == nil {
		s.generation = next
	}
	return err
}

// overwrite writes one half, and zeroes what is left of a longer record there.
func (s *Slot) overwrite(position uint64, content []byte) error {
	size := len(content)
	s.used[position] = max(s.used[position], size)
	content = append(content, make([]byte, s.used[position]-size)...)
	err := s.dir.disk.WriteAt(s.file, content, int64(position)*int64(s.half))
	if err == nil {
		s.used[position] = size
	}
	return err
}

// ErasePrevious zeroes the record before the present one. The next Write makes that durable.
func (s *Slot) ErasePrevious() error {
	if previous := (s.generation + 1) % 2; s.file != nil && s.used[previous] > 0 {
		return s.overwrite(previous, nil)
	}
	return nil
}

func (s *Slot) resize(generation uint64, record []byte) (err error) {
	_ = s.Close()
	s.file, s.half = nil, ((slotHeader+len(record))/slotBlock+1)*slotBlock
	data := make([]byte, 2*s.half)
	half := data[int(generation%2)*s.half:]
	copy(half, headerOf(generation, record))
	copy(half[slotHeader:], record)
	s.used[generation%2], s.used[(generation+1)%2] = slotHeader+len(record), 0
	if err := s.dir.WriteFile(s.name, data); err != nil {
		return err
	}
	s.file, err = s.dir.Open(s.name, os.O_WRONLY)
	return err
}

// Close releases the file.
func (s *Slot) Close() error {
	if err := s.file.Close(); !errors.Is(err, fs.ErrInvalid) {
		return err
	}
	return nil
}

// headerOf makes no copy of the record, which can be all of a node's values.
func headerOf(generation uint64, record []byte) []byte {
	counts := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, generation), uint32(len(record)))
	checksum := crc32.Update(crc32.ChecksumIEEE(counts), crc32.IEEETable, record)
	return append(binary.BigEndian.AppendUint32([]byte(slotMagic), checksum), counts...)
}

// decodeHalf returns generation 0 for a half that is torn or was never written.
func decodeHalf(half []byte) (generation uint64, record []byte) {
	if len(half) < slotHeader {
		return 0, nil
	}
	generation = binary.BigEndian.Uint64(half[slotHeader-12:])
	end := int64(slotHeader) + int64(binary.BigEndian.Uint32(half[slotHeader-4:]))
	if end > int64(len(half)) || !bytes.Equal(headerOf(generation, half[slotHeader:end]), half[:slotHeader]) {
		return 0, nil
	}
	return generation, half[slotHeader:end]
}
