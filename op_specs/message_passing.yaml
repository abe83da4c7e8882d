# Message passing on graphs, and the parts of graph attention for several heads at once.
op_defaults:
  module: jsparse.nn.functional
  paddle: null

ops:
  edge_scores:
    summary: A row's term plus a column's, at each stored entry and for each head.
    arguments: [row_terms, col_terms, mask]
    layouts: [{row_terms: dense, col_terms: dense, mask: [coo, hybrid, csr], out: [mask, hybrid]}]

  aggregate:
    summary: One sparse @ dense product for each head, on one pattern.
    arguments: [weights, features]
    layouts: [{weights: hybrid, features: dense, out: dense}]

  Graph.propagate:
    summary: The sum, mean, maximum or minimum of the messages that each node receives.
    module: jsparse.graph
    arguments: [self, {message: null}, {src: null}, {dst: null}, {edge: null}, {reduce: sum}]
    layouts: [{self: graph, out: dense}]
    composite: true
    runs_on: [message_sums, weighted_message_sums, extreme_messages]

  Graph.map_edges:
    summary: A function of each edge and its two nodes.
    module: jsparse.graph
    arguments: [self, fn, {src: null}, {dst: null}, {edge: null}]
    layouts: [{self: graph, out: dense}]
    composite: true
    runs_on: [edge_scores]

  Graph.softmax:
    summary: Softmax over the edges that each node receives.
    module: jsparse.graph
    arguments: [self, scores]
    layouts: [{self: graph, scores: dense, out: dense}]
    composite: true
    runs_on: [softmax]

primitive_defaults:
  linear: true

primitives:
  edge_scores:
    operands: [status, coordinates, row_terms, col_terms]
    not_differentiable: [status, coordinates]
    gradients: {row_terms: [status, coordinates], col_terms: [status, coordinates]}
    backends: [xla, native]

  aggregate:
    operands: [rows, values, dense]
    attributes: [transposed]
    not_differentiable: [rows]
    gradients: {values: [rows, dense], dense: [rows, values]}
    backends: [xla, native]
    runs_on: [matmul]

  head_dots:
    summary: One product of dense matrices on a pattern for each head. The transpose of aggregate.
    operands: [rows, left, right]
    not_differentiable: [rows]
    gradients: {left: [rows, right], right: [rows, left]}
    backends: [xla, native]
    runs_on: [masked_matmul]

  message_sums:
    summary: Of receiver, sender and edge features of one width, one from the product of the others.
    operands: [edges, receiver, sender, edge]
    attributes: [solve_for]
    not_differentiable: [edges]
    gradients: &by_the_others
      receiver: [edges, sender, edge]
      sender: [edges, receiver, edge]
      edge: [edges, receiver, sender]
    backends: [xla, native, pallas]

  weighted_message_sums:
    summary: The same, where an edge has one weight for each head of the node features.
    operands: [edges, receiver, sender, edge]
    attributes: [solve_for]
    not_differentiable: [edges]
    gradients: *by_the_others
    runs_on: [aggregate, head_dots]

  extreme_messages:
    summary: The best product or sum of sender and edge features at each receiver, and its edge.
    operands: [edges, sender, edge]
    attributes: [adds, largest, with_winners]
    results: [out, winners]
    when_differentiated: {with_winners: true}
    linear: false
    not_differentiable: [edges]
    gradients: {sender: [edges, winners, edge], edge: [edges, winners, sender]}
    backends: [xla, native, pallas]

  winning_messages:
    summary: Like message_sums, but with only the winning edge in each column of each receiver.
    operands: [edges, winners, receiver, sender, edge]
    attributes: [solve_for, width]
    not_differentiable: [edges, winners]
    gradients:
      receiver: [edges, winners, sender, edge]
      sender: [edges, winners, receiver, edge]
      edge: [edges, winners, receiver, sender]
    backends: [xla, native, pallas]
