# Makes project/system.xpr. In the bundle: vivado -mode batch -source vivado/project.tcl -tclargs CORE
# CORE is engine, verilog or hls; hls/build_core.tcl must have run for the last.

source settings.tcl

set core [lindex $argv 0]
set core_folders {engine rtl verilog rtl/core hls hls/core_prj/solution1/syn/verilog}
if {![dict exists $core_folders $core]} {
    error "the core must be engine, verilog or hls, not '$core'"
}
set core_folder [dict get $core_folders $core]
set core_file $core_folder/edge_ids_[expr {$core eq "engine" ? "engine" : "core"}].v
if {![file exists $core_file]} {
    error "$core_file is missing"
}
if {![info exists folder]} {set folder project}
if {[file exists $folder/system.xpr]} {
    error "$folder/system.xpr exists, and may hold your changes. Open it, or remove $folder first"
}

create_project -force system $folder -part $part
# Left alone, Vivado only warns of a memory file that it cannot open, and builds an empty table.
set_msg_config -id {Synth 8-4445} -new_severity ERROR
add_files -norecurse [glob rtl/*.v rtl/*.vh rtl/*.mem]
if {$core ne "engine"} {add_files -norecurse [glob $core_folder/*.{v,vh,dat}]}
set_property include_dirs [list [file normalize rtl] [file normalize $core_folder]] [current_fileset]
update_compile_order -fileset sources_1

source vivado/block_design.tcl

# As one design, so that the accelerator sees the project's include files and memory contents.
set design [get_files system.bd]
set_property synth_checkpoint_mode None $design
generate_target all $design
add_files -norecurse [make_wrapper -files $design -top]
set_property top system_wrapper [current_fileset]
update_compile_order -fileset sources_1
