// Lets a source tree tell whether an installed library was built from the same sources.
extern "C" __attribute__((visibility("default"))) const char* jsparse_source_digest() {
  return JSPARSE_SOURCE_DIGEST;
}
