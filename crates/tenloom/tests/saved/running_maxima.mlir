module @tenloom {
  func.func public @main(%0: tensor<2x3xf64>) -> (tensor<2xf64>) {
    %1 = "stablehlo.dot_general"(%0, %0) <{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [], rhs_batching_dimensions = [], lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>, precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]}> : (tensor<2x3xf64>, tensor<2x3xf64>) -> (tensor<3x3xf64>)
    %2 = "stablehlo.dot_general"(%0, %1) <{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [], rhs_batching_dimensions = [], lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>, precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]}> : (tensor<2x3xf64>, tensor<3x3xf64>) -> (tensor<2x3xf64>)
    %3 = "stablehlo.constant"() <{value = dense<"0x0000000000000000"> : tensor<f64>}> : () -> (tensor<f64>)
    %4 = "stablehlo.constant"() <{value = dense<"0x0000000000000000"> : tensor<i64>}> : () -> (tensor<i64>)
    %5 = "stablehlo.constant"() <{value = dense<"0x0000000000000000"> : tensor<f64>}> : () -> (tensor<f64>)
    %6 = "stablehlo.broadcast_in_dim"(%5) <{broadcast_dimensions = array<i64>}> : (tensor<f64>) -> (tensor<2xf64>)
    %28, %29, %30 = "stablehlo.while"(%4, %3, %6) ({
    ^bb0(%7: tensor<i64>, %8: tensor<f64>, %9: tensor<2xf64>):
      %10 = "stablehlo.constant"() <{value = dense<"0x0200000000000000"> : tensor<i64>}> : () -> (tensor<i64>)
      %11 = "stablehlo.compare"(%7, %10) <{comparison_direction = #stablehlo<comparison_direction LT>}> : (tensor<i64>, tensor<i64>) -> (tensor<i1>)
      "stablehlo.return"(%11) : (tensor<i1>) -> ()
    }, {
    ^bb0(%12: tensor<i64>, %13: tensor<f64>, %14: tensor<2xf64>):
      %15 = "stablehlo.constant"() <{value = dense<"0x0000000000000000"> : tensor<i64>}> : () -> (tensor<i64>)
      %16 = "stablehlo.dynamic_slice"(%2, %12, %15) <{slice_sizes = array<i64: 1, 3>}> : (tensor<2x3xf64>, tensor<i64>, tensor<i64>) -> (tensor<1x3xf64>)
      %17 = "stablehlo.reshape"(%16) : (tensor<1x3xf64>) -> (tensor<3xf64>)
      %18 = "stablehlo.constant"() <{value = dense<"0x000000000000F0FF"> : tensor<f64>}> : () -> (tensor<f64>)
      %22 = "stablehlo.reduce"(%17, %18) <{dimensions = array<i64: 0>}> ({
      ^bb0(%19: tensor<f64>, %20: tensor<f64>):
        %21 = "stablehlo.maximum"(%19, %20) : (tensor<f64>, tensor<f64>) -> (tensor<f64>)
        "stablehlo.return"(%21) : (tensor<f64>) -> ()
      }) : (tensor<3xf64>, tensor<f64>) -> (tensor<f64>)
      %23 = "stablehlo.add"(%13, %22) : (tensor<f64>, tensor<f64>) -> (tensor<f64>)
      %24 = "stablehlo.reshape"(%23) : (tensor<f64>) -> (tensor<1xf64>)
      %25 = "stablehlo.dynamic_update_slice"(%14, %24, %12) : (tensor<2xf64>, tensor<1xf64>, tensor<i64>) -> (tensor<2xf64>)
      %26 = "stablehlo.constant"() <{value = dense<"0x0100000000000000"> : tensor<i64>}> : () -> (tensor<i64>)
      %27 = "stablehlo.add"(%12, %26) : (tensor<i64>, tensor<i64>) -> (tensor<i64>)
      "stablehlo.return"(%27, %23, %25) : (tensor<i64>, tensor<f64>, tensor<2xf64>) -> ()
    }) : (tensor<i64>, tensor<f64>, tensor<2xf64>) -> (tensor<i64>, tensor<f64>, tensor<2xf64>)
    "func.return"(%30) : (tensor<2xf64>) -> ()
  }
}
