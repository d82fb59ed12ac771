# Stands in for `vivado` and `vitis-run`: runs a script with commands that record their calls, and that
# refuse any IP, property, pin or file that the real ones would not know.
# Usage: tclsh amd_tools.tcl ARGUMENTS OF THE REAL TOOL. $AMD_LOG gets the calls; $AMD_SLACK is the slack.

set here [file dirname [file normalize [info script]]]
set slack [expr {[info exists env(AMD_SLACK)] ? $env(AMD_SLACK) : 1.25}]

# As PYNQ's base overlay and hls4ml's board scripts use them. A pin that starts with ! is an input that
# must be driven.
set catalog {
    xilinx.com:ip:processing_system7:5.5 {
        properties {PCW_CRYSTAL_PERIPHERAL_FREQMHZ PCW_FPGA0_PERIPHERAL_FREQMHZ PCW_EN_CLK0_PORT PCW_EN_RST0_PORT
            PCW_USE_M_AXI_GP0 PCW_USE_S_AXI_HP0 PCW_S_AXI_HP0_DATA_WIDTH}
        pins {FCLK_CLK0 FCLK_RESET0_N !M_AXI_GP0_ACLK !S_AXI_HP0_ACLK M_AXI_GP0 !S_AXI_HP0}
    }
    xilinx.com:ip:axi_dma:7.1 {
        properties {c_include_sg c_sg_include_stscntrl_strm c_sg_length_width c_m_axi_mm2s_data_width
            c_m_axis_mm2s_tdata_width c_mm2s_burst_size c_m_axi_s2mm_data_width c_s2mm_burst_size}
        pins {!s_axi_lite_aclk !m_axi_mm2s_aclk !m_axi_s2mm_aclk !axi_resetn
            !S_AXI_LITE M_AXI_MM2S M_AXI_S2MM M_AXIS_MM2S !S_AXIS_S2MM}
    }
    xilinx.com:ip:axi_gpio:2.0 {
        properties {C_ALL_OUTPUTS C_GPIO_WIDTH C_IS_DUAL C_ALL_INPUTS_2 C_GPIO2_WIDTH}
        pins {!s_axi_aclk !s_axi_aresetn !S_AXI gpio_io_o !gpio2_io_i}
    }
    xilinx.com:ip:axi_interconnect:2.1 {properties {NUM_SI NUM_MI} pins {!ACLK !ARESETN}}
    xilinx.com:ip:proc_sys_reset:5.0 {
        properties {}
        pins {!slowest_sync_clk !ext_reset_in interconnect_aresetn peripheral_aresetn}
    }
}
set sources {}
set cells {}
set undriven {}
set outputs {}

proc command {name arguments body} {
    proc $name args "record $name {*}\$args; apply [list [list $arguments $body]] {*}\$args"
}
proc record {args} {
    set log [open $::env(AMD_LOG) a]
    puts $log [join $args]
    close $log
}
proc slurp {path} {
    set file [open $path]
    try {return [read $file]} finally {close $file}
}
proc make {path text} {
    file mkdir [file dirname $path]
    set file [open $path w]
    puts -nonewline $file $text
    close $file
}
proc add_pins {cell pins} {
    foreach pin $pins {
        lappend [expr {[string index $pin 0] eq "!" ? "::undriven" : "::outputs"}] $cell/[string trimleft $pin !]
    }
}
proc connect {from to} {
    if {$from ni $::outputs} {error "$from is not an output"}
    if {$to ni $::undriven} {error "$to is not an input, or is driven twice"}
    set ::undriven [lsearch -all -inline -not -exact $::undriven $to]
}

foreach name {
    create_bd_design apply_bd_automation assign_bd_address save_bd_design update_compile_order generate_target
    wait_on_run open_run current_fileset set_part create_clock config_compile set_msg_config
} {command $name args {}}
foreach name {get_bd_cells get_bd_pins get_bd_intf_pins get_files get_runs get_timing_paths} {
    proc $name {object} {return $object}
}
foreach name {connect_bd_net connect_bd_intf_net} {command $name {from to} {connect $from $to}}

command create_project {force name folder flag part} {make [set ::project $folder/$name].xpr project}
command add_files args {
    set paths [expr {[lindex $args 0] eq "-norecurse" ? [lindex $args 1] : [lindex $args [expr {[lindex $args 0] eq "-tb"}]]}]
    foreach path $paths {
        if {![file exists $path]} {error "$path does not exist"}
        lappend ::sources $path
    }
}
command create_bd_cell {flag type key kind name} {
    if {$type eq "ip"} {
        dict set ::cells $name $kind
        add_pins $name [dict get $::catalog $kind pins]
        return
    }
    # A module reference needs each header as a file of the project. An include folder is not enough.
    foreach path [lsearch -all -inline $::sources *.v] {
        foreach {match header} [regexp -all -inline {`include "([^"]+)"} [slurp $path]] {
            if {[lsearch $::sources */$header] < 0} {error "$header is not in the project"}
        }
    }
    set verilog [slurp [lsearch -inline $::sources */$kind.v]]
    foreach {match direction port} [regexp -all -inline {(input|output) +wire +(?:\[[ 0-9:]+\])? *(\w+)} $verilog] {
        # Vivado gathers NAME_tdata, NAME_tvalid and the rest into the stream NAME.
        if {![regsub {_tvalid$} $port {} port] && [regexp {_t(data|keep|last|ready)$} $port]} continue
        add_pins $name [expr {$direction eq "input" ? "!$port" : $port}]
    }
}
command set_property args {
    if {[lindex $args 0] ne "-dict"} return
    lassign $args flag settings cell
    foreach {key value} $settings {
        set name [regsub {^CONFIG\.} $key {}]
        if {$name ni [dict get $::catalog [dict get $::cells $cell] properties]} {error "$cell has no $key"}
        if {[regexp {^NUM_([SM])I$} $name match side]} {
            for {set port 0} {$port < $value} {incr port} {
                set bus [expr {$side eq "S" ? "!S0${port}_AXI" : "M0${port}_AXI"}]
                add_pins $cell [list !${side}0${port}_ACLK !${side}0${port}_ARESETN $bus]
            }
        }
    }
}
command validate_bd_design {} {if {[llength $::undriven]} {error "nothing drives $::undriven"}}
command make_wrapper args {
    make $::project.gen/sources_1/bd/system/hw_handoff/system.hwh handoff
    make $::project.gen/sources_1/bd/system/hdl/system_wrapper.v wrapper
    return $::project.gen/sources_1/bd/system/hdl/system_wrapper.v
}
command launch_runs args {
    make $::project.runs/impl_1/runme.log log
    make $::project.runs/impl_1/system_wrapper.bit bitstream
}
command get_property {name object} {dict get [list PROGRESS 100% SLACK $::slack] $name}
command report_utilization {flag path} {file copy $::here/utilization.rpt $path}
command report_power {flag path} {file copy $::here/power.rpt $path}
command report_timing_summary {flag path} {file copy $::here/timing.rpt $path}

command set_top {name} {set ::top $name}
command open_project {flag name} {set ::project $name}
command open_solution {flag name} {set ::solution $::project/$name}
command csim_design {flag paths} {foreach path $paths {slurp $path}}
command csynth_design {} {
    foreach path [lsearch -all -inline $::sources *.cpp] {
        if {$path ne "$::top.cpp" && [regexp {#pragma HLS INTERFACE} [slurp $path]]} {
            error "$path has an INTERFACE pragma outside the top level"
        }
    }
    make $::solution/syn/verilog/edge_ids_core.v core
    make $::solution/syn/verilog/edge_ids_core_weights.dat 00
    make $::solution/syn/report/edge_ids_core_csynth.xml [slurp $::here/csynth.xml]
}

set script [lindex $argv [lsearch $argv *.tcl]]
set argv [lrange $argv [lsearch $argv -tclargs]+1 end]
if {[catch {source $script} message]} {
    puts "ERROR: $message"
    exit 1
}
