package approval

import (
	"fmt"
	"testing"

	"postern/internal/secret"
	"postern/internal/wire"
)

func TestEachProofCoversItsOwnSubjectAlone(t *testing.T) {
	key := wire.NewSigningKey()
	for _, size := range []int{1, 2, 3, 4, 5, 7, 8, 9, 1000} {
		subjects := make([]Subject, size)
		for i := range subjects {
			subjects[i] = Subject{Node: wire.NodeID(fmt.Sprint(i)), NodeName: "n", Target: "t"}
		}
		batch := NewBatch(subjects, 1)
		batch.Signature = wire.SignApproval(key, batch.Statement())
		verify := func(leaf int, subject Subject) error {
			ticket, err := ReadProof(batch.Proof(leaf), subject)
			if err != nil {
				t.Fatal(err)
			}
			return ticket.Verify(key.Public(), nil)
		}
		for i := 0; i < size; i += 1 + size/20 {
			if err := verify(i, subjects[i]); err != nil {
				t.Errorf("leaf %d of %d: %v", i, size, err)
			}
			if size > 1 && verify(i, subjects[(i+1)%size]) == nil {
				t.Errorf("leaf %d of %d also covers the next", i, size)
			}
		}
		if length := batch.Proof(0).Len(); length > 512 {
			t.Errorf("a proof among %d has %d bytes", size, length)
		}
	}
}

func TestLeavesDoNotRevealEqualValues(t *testing.T) {
	subject := Subject{Values: DigestValues(secret.Set{"app/PIN": secret.New([]byte("1234"))})}
	first, second := NewBatch([]Subject{subject, subject}, 1), NewBatch([]Subject{subject}, 1)
	if first.Leaves[0] == first.Leaves[1] || first.Leaves[0] == second.Leaves[0] {
		t.Error("two approvals of one value have the same leaf")
	}
}
