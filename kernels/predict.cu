// Prediction for rows that are already on a GPU. A thread owns a row.
// model/program.py describes the steps and the packed nodes.
#include "arithmetic.cuh"
#include "model/links.py"
#include "model/program.py"

// Computes the bin of every slot for each row.
// A matrix on a GPU holds no text or vector, so no step is a projection.
// numbers: (n_rows, n_inputs); codes, entries, bins: (inputs, tables or slots; n_rows).
KERNEL(256) run_steps(FeatureTables tables, i64 n_steps, const number_t* numbers, i64 n_inputs,
                      const i32* codes, i64 n_rows, i32* entries, u8* bins) {
  const f64* reals = tables.reals;
  const i32 *ranges = tables.ranges, *known_codes = tables.codes;
  FOR_EACH(row, n_rows) {
    for (const i64* step = tables.steps; step < tables.steps + 6 * n_steps; step += 6) {
      i64 operation = step[0], out = step[1] * n_rows + row;
      i64 a = step[2], b = step[3], c = step[4], d = step[5];
      if (operation == Operation::NUMERIC) {
        bins[out] = find_bin(reals + 256 * b, widen(numbers[row * n_inputs + a]));
      } else if (operation == Operation::ROTATED) {
        f64 first = reals[256 * d + bins[a * n_rows + row]];
        f64 second = reals[256 * (d + 1) + bins[b * n_rows + row]];
        bins[out] = find_bin(reals + 256 * c, first + second);
      } else if (operation == Operation::CATEGORY) {
        i32 code = codes[a * n_rows + row], size = tables.sizes[step[1]];
        entries[out] = 0 <= code && code < size ? code : size;
      } else if (operation == Operation::LOOKUP) {
        bins[out] = tables.bins[b + entries[a * n_rows + row]];
      } else {
        i32 parent = entries[a * n_rows + row];
        i32 code =
            operation == Operation::BY_ENTRY ? entries[b * n_rows + row] : bins[b * n_rows + row];
        if (operation == Operation::BY_KNOWN_BIN && code == 0) code = 1;
        i64 end = ranges[c + parent + 1];
        i64 entry = lower_bound(known_codes + d, ranges[c + parent], end, code);
        bool is_known = entry < end && known_codes[d + entry] == code;
        entries[out] = is_known ? entry : tables.sizes[step[1]];
      }
    }
  }
}

// Adds every tree's leaf to raw, of shape (n_rows, n_outputs).
KERNEL(256) add_trees(PackedNodes forest, i64 n_trees, const u8* bins, i64 n_rows, i64 n_outputs,
                      f64* raw) {
  FOR_EACH(row, n_rows) {
    f64* mine = raw + row * n_outputs;
    f64 first = mine[0];  // kept in a register: most models have one output
    for (i64 tree = 0; tree < n_trees; tree++) {
      i64 at = forest.starts[tree], node = forest.nodes[at];
      while (node >= 0) {
        u8 shifted = bins[(node >> 16 & 0xFFFFFF) * n_rows + row] - (u8)node;
        at += (node >> 40) + (shifted > (u8)(node >> 8));
        node = forest.nodes[at];
      }
      const f64* leaf = forest.values + ~node * n_outputs;
      first += leaf[0];
      for (i64 k = 1; k < n_outputs; k++) mine[k] += leaf[k];
    }
    mine[0] = first;
  }
}

// Turns raw, (n_rows, n_outputs), into probabilities or values in all_out, (n_rows, width).
KERNEL(256) apply_link(i32 link, const f64* raw, i64 n_rows, i64 n_outputs, i64 width,
                       f64* all_out) {
  FOR_EACH(row, n_rows) {
    const f64* z = raw + row * n_outputs;
    f64* out = all_out + row * width;
    if (link == Link::BINARY) {
      out[0] = sigmoid(-z[0]);
      out[1] = sigmoid(z[0]);
    } else if (link == Link::GAUSSIAN) {
      out[0] = z[0];
      out[1] = exact_exp(z[1]);
    } else if (link == Link::SOFTMAX) {
      f64 top = z[0], total = 0.0;
      for (i64 k = 0; k < n_outputs; k++) top = greater(top, z[k]);
      for (i64 k = 0; k < n_outputs; k++) {
        out[k] = exact_exp(z[k] - top);
        total += out[k];
      }
      for (i64 k = 0; k < n_outputs; k++) out[k] /= total;
    } else if (link == Link::SORTED) {
      for (i64 k = 0; k < n_outputs; k++) {
        i64 at = k;
        for (; at && out[at - 1] > z[k]; at--) out[at] = out[at - 1];
        out[at] = z[k];
      }
    } else {
      for (i64 k = 0; k < n_outputs; k++) {
        out[k] = link == Link::EXP ? exact_exp(z[k]) : sigmoid(z[k]);
      }
    }
  }
}
