# Turns the hls4ml core into Verilog. In this folder: vitis-run --mode hls --tcl build_core.tcl

source ../settings.tcl

# hls4ml writes its network as a top level. Vitis HLS takes INTERFACE pragmas nowhere else, and the
# caller lays out the inputs, so the core gets a copy without either.
set file [open firmware/edge_ids_network.cpp]
set network [read $file]
close $file
regsub -all -line {#pragma HLS (INTERFACE|ARRAY_RESHAPE) .*} $network {} network
set file [open firmware/edge_ids_network_called.cpp w]
puts -nonewline $file $network
close $file

open_project -reset core_prj
set_top edge_ids_core
add_files edge_ids_core.cpp -cflags "-std=c++14"
add_files firmware/edge_ids_network_called.cpp -cflags "-std=c++14"
add_files -tb edge_ids_core_test.cpp -cflags "-std=c++14"
add_files -tb firmware/weights
add_files -tb tb_data

open_solution -reset solution1
set_part $part
create_clock -period [expr {1000.0 / $clock_mhz}] -name default
# hls4ml's pipelines name no style, and a stalling one would hold a batch's last rows until the next batch.
config_compile -name_max_length 80 -pipeline_style flp

csim_design -argv "tb_data/codes.txt tb_data/logits.txt"
csynth_design
exit
