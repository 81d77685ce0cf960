// Visiting a query's rows in a scattered order. Whichever way they are sorted, a row that is not
// among the first few then soon meets enough better ones.
struct Scattered {
  i32 first, size, step, at;
  DEVICE Scattered(i32 begin, i32 end)
      : first(begin), size(end - begin), step(2654435761u % size), at(0) {}  // a prime
  DEVICE i32 next() {
    at += step;
    if (at >= size) at -= size;
    return first + at;
  }
};
