# Writes the bytes of FILE to FILE.inc, as the elements of a C array.
file(READ "${FILE}" digits HEX)
string(REGEX REPLACE "(..)" "0x\\1,\n" elements "${digits}")
file(WRITE "${FILE}.inc" "${elements}")
