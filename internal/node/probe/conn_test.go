package probe

import (
	"io"
	"net"
	"testing"
	"time"
)

func TestLastWordsAreReadThoughAWriteHasFailed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, dialErr := net.Dial("tcp", listener.Addr().String())
	server, acceptErr := listener.Accept()
	if dialErr != nil || acceptErr != nil {
		t.Fatal(dialErr, acceptErr)
	}
	defer client.Close()
	_, _ = server.Write([]byte("refused"))
	server.Close()
	for err == nil { // until the reset has come
		_, err = client.Write([]byte("hello"))
	}
	conn, _ := newBoundedConn(client, time.Now().Add(time.Minute))
	_, writeErr := conn.Write([]byte("hello"))
	if said, _ := io.ReadAll(conn); writeErr != nil || string(said) != "refused" {
		t.Errorf("it read %q, after %v", said, writeErr)
	}
}
