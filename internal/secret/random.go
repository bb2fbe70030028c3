package secret

import "crypto/rand"

// Random has only letters and digits, which every format and URL can hold.
func Random(length int) Value {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	value := make([]byte, length)
	for i := 0; i < length; {
		rand.Read(value[i : i+1])
		if draw := value[i] % 64; int(draw) < len(alphabet) {
			value[i] = alphabet[draw]
			i++
		}
	}
	return New(value)
}
