# Makes overlay/edge_ids.bit and .hwh, in a fresh project. Run it as project.tcl is run.

set folder vivado_prj
file delete -force $folder
source vivado/project.tcl

launch_runs impl_1 -to_step write_bitstream -jobs 4
wait_on_run impl_1
if {[get_property PROGRESS [get_runs impl_1]] ne "100%"} {
    error "synthesis or implementation failed: [get_property STATUS [get_runs impl_1]]"
}

open_run impl_1
file delete -force overlay
file mkdir overlay
report_utilization -file overlay/utilization.rpt
report_timing_summary -file overlay/timing.rpt
report_power -file overlay/power.rpt
if {$core eq "hls"} {
    file copy hls/core_prj/solution1/syn/report/edge_ids_core_csynth.xml overlay/csynth.xml
}

# Vivado writes a bitstream even when timing fails. Such a one must not reach a board.
foreach check {-setup -hold} {
    set slack [get_property SLACK [get_timing_paths $check]]
    if {$slack < 0} {
        error "the design fails timing at $clock_mhz MHz, with a slack of $slack ns ($check)"
    }
}
set report [open overlay/timing.rpt]
if {![regexp {All user specified timing constraints are met} [read $report]]} {
    error "the design fails timing at $clock_mhz MHz; see overlay/timing.rpt"
}
close $report
if {$core eq "engine"} {
    # These let `synth` tell that the bitstream serves another model too.
    file copy rtl/edge_ids_config.vh settings.tcl vivado/block_design.tcl overlay
}
file copy vivado_prj/system.runs/impl_1/system_wrapper.bit overlay/edge_ids.bit
file copy vivado_prj/system.gen/sources_1/bd/system/hw_handoff/system.hwh overlay/edge_ids.hwh
